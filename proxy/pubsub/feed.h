#pragma once

#include <map>
#include <string>
#include <vector>

#include "proxy/backend/link.h"
#include "proxy/pubsub/message.h"

namespace keyway {

// The link on which one server sends a worker its messages. It reopens by itself until it retires.
class Feed final : private Link::Owner, private Receiver, private Chore {
 public:
  class Owner {
   public:
    // The link is new, so it has no subscription.
    virtual void OnOpen(Feed& feed) = 0;
    // The link has opened or closed.
    virtual void OnChange() = 0;
    // A published message, or the server's notice that it has ended a sharded subscription.
    virtual void OnMessage(Feed& feed, const Message& message) = 0;

   protected:
    ~Owner() = default;
  };

  Feed(Context& context, Owner& owner, const Shard& shard);
  ~Feed();

  // These do nothing while the link is not ready.
  void Subscribe(TopicKind kind, std::string_view name);
  void Unsubscribe(TopicKind kind, std::string_view name);
  // Ends once the server has taken all that was sent, and all that it has published so far has
  // been passed on; or at once if it cannot be reached.
  Future<> Sync();
  // The server's error for subscribing to this, or "".
  std::string_view Refusal(TopicKind kind, std::string_view name) const;

  // Whether this is still the way to reach the shard.
  bool Serves(const Shard& shard) const;
  // Closes the link for good, once what the server has published so far has been passed on.
  void Drain();
  void Tick();

  Link& link() { return link_; }
  // Whether it is subscribed, or has asked to be.
  bool is_open() const { return open_ && link_.ready(); }
  ShardId shard() const { return link_.shard(); }

 private:
  void OnChange(Link& link) override;
  bool Divert(Link& link, Ticket& ticket, std::string_view reply) override;
  bool OnPush(Link& link, Frame push) override;
  void OnReply(uint32_t /*tag*/, const Frame& /*reply*/) override {}
  Caller* caller() override { return nullptr; }
  void Run() override;
  Task<> Ping(std::vector<Promise<>> waiters);

  Context& context_;
  Owner& owner_;
  const Shard shard_;
  Link link_;
  bool open_ = false;
  std::vector<Promise<>> syncs_;  // they share the next PING
  TaskSet pings_;
  std::map<std::string, std::string> refused_;  // the error for each refused subscription request
};

}  // namespace keyway
