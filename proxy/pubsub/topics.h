#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "proxy/backend/caller.h"
#include "proxy/pubsub/message.h"

namespace keyway {

struct Topic;

// One client's subscriptions.
struct Subscriptions {
  static constexpr uint32_t kUnconfirmed = UINT32_MAX;

  uint32_t count(TopicKind kind) const { return confirmed[static_cast<size_t>(kind)]; }

  std::unordered_map<Topic*, uint32_t> places;  // in Topic::listeners, or kUnconfirmed
  std::array<uint32_t, kTopicWords.size()> confirmed{};
};

// A client, as pub/sub sees it.
class Subscriber : public Caller {
 public:
  // Sends a message that is no reply, ahead of those still awaited.
  virtual void Push(Frame message) = 0;
  // Hangs up now.
  virtual void Close() = 0;

  Protocol protocol() const { return links->profile.protocol; }

  std::unique_ptr<Subscriptions> subscriptions;  // null while it has none

 protected:
  ~Subscriber() = default;
};

// Messages for a client that has asked to subscribe, and is yet to be told that it has.
struct EarlyMessages {
  static constexpr size_t kMaxBytes = 64 << 20;

  std::string messages;  // in the client's protocol
  bool overflowed = false;
};

// A channel, pattern or sharded channel that some of a worker's clients want.
struct Topic {
  bool may_bring_key_events() const { return KeyEvent::MayComeBy(kind, name); }

  TopicKind kind = TopicKind::kChannel;
  std::string name;
  std::vector<Subscriber*> listeners;
  uint32_t unconfirmed = 0;  // further clients, who wait for the shards to confirm it
  std::unordered_map<Subscriber*, EarlyMessages*> backlogs;
};

// Which of a worker's clients get which messages.
class Topics {
 public:
  using ByName = std::unordered_map<std::string_view, std::unique_ptr<Topic>>;

  Topic* Find(TopicKind kind, std::string_view name) const;
  const ByName& all(TopicKind kind) const { return by_kind_[static_cast<size_t>(kind)]; }
  bool empty() const;

  Topic& Make(TopicKind kind, std::string_view name);
  // Returns the topic, and forgets it, if nobody holds it or has a backlog on it.
  std::unique_ptr<Topic> EndIfUnused(Topic& topic);

  // Makes the topic exist for as long as the subscriber holds it.
  static void Hold(Subscriber& subscriber, Topic& topic);
  // Starts the delivery of a held topic.
  static void Confirm(Subscriber& subscriber, Topic& topic);
  // Ends a hold.
  static void Release(Subscriber& subscriber, Topic& topic);

  void Deliver(const Message& message) const;

  // The listeners of the chosen topics may have missed messages. The only way to tell them is the
  // one that a single server has: to drop their connections, which CloseInterrupted does.
  void Interrupt(const std::function<bool(const Topic&)>& chosen);
  // Call once a tick. It closes only so many, so that they do not all come back at once.
  void CloseInterrupted();
  // Call before a subscriber is destroyed.
  void Forget(Subscriber& subscriber) { interrupted_.erase(&subscriber); }

 private:
  std::array<ByName, kTopicWords.size()> by_kind_;
  std::unordered_set<Subscriber*> interrupted_;
};

}  // namespace keyway
