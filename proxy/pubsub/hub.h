#pragma once

#include <deque>
#include <memory>
#include <string>

#include "common/resp/request_framer.h"
#include "proxy/backend/router.h"
#include "proxy/pubsub/feeds.h"
#include "proxy/pubsub/topics.h"

namespace keyway {

// A worker's pub/sub. It subscribes on the shards once for all its clients, and fans messages out.
class Hub {
 public:
  explicit Hub(Router& router) : router_(router) {}

  // These return the replies, which must reach the client before the loop runs again: messages
  // start and stop with them. Without names, Unsubscribe ends all subscriptions of the kind.
  // `turn` is the client's previous change, if any, which must end first.
  Task<std::string> Subscribe(Subscriber& subscriber, TopicKind kind, Args names, Task<> turn);
  Task<std::string> Unsubscribe(Subscriber& subscriber, TopicKind kind, Args names, Task<> turn);
  // Ends all of a client's subscriptions, without a word.
  void Drop(Subscriber& subscriber);

  // Whether a cluster has only just moved this slot, so that a message sent to its new owner could
  // overtake those on the bus, or get there before the subscribers to a sharded channel.
  bool HasJustMoved(Slot slot) const;
  // For a request that `old_owner` has answered with MOVED. If it is an SPUBLISH, this gives its
  // subscribers the same time to get to the new owner first.
  Task<> AwaitSubscribers(const Ticket& ticket, ShardId old_owner);

  // Call after the router has adopted a topology.
  void Follow();
  void Tick();

  const Topics& topics() const { return topics_; }

 private:
  class HeadStart;
  struct Moved {
    SlotSet slots;
    Milliseconds until{0};
  };

  Topic& Open(TopicKind kind, std::string_view name);
  bool EndIfUnused(Topic& topic);
  bool Release(Subscriber& subscriber, Topic& topic);

  Router& router_;
  Topics topics_;
  std::unique_ptr<Feeds> feeds_;  // only while there are topics, and a little longer
  Milliseconds unused_for_{0};
  std::shared_ptr<const Topology> followed_;
  std::deque<Moved> moved_;
};

}  // namespace keyway
