#pragma once

#include <list>
#include <map>
#include <memory>

#include "proxy/backend/router.h"
#include "proxy/pubsub/feed.h"
#include "proxy/pubsub/topics.h"

namespace keyway {

// A feed from every shard, each subscribed to all of a worker's topics. So a message arrives
// wherever it was published. Each kind of backend has its own way to make one stream of them.
class Feeds : protected Feed::Owner {
 public:
  Feeds(const Feeds&) = delete;
  Feeds& operator=(const Feeds&) = delete;
  virtual ~Feeds() = default;

  // A topic has come into being, or is gone.
  virtual void Add(const Topic& topic);
  virtual void Remove(const Topic& topic);
  // Feed::Sync, for all.
  Task<> Sync();
  // After Sync: ends once the shards send this topic's messages. Returns an error reply, or "".
  virtual Task<std::string> Confirm(const Topic& topic);

  // Catches up with the worker's topology.
  virtual void Follow();
  virtual void Tick();

  // Null if there is none.
  Feed* Find(ShardId shard) const;

 protected:
  Feeds(Context& context, const Topics& topics) : context_(context), topics_(topics) {}

  void SubscribeAll(Feed& feed, TopicKind kind) const;
  // Whether a feed must stay although its shard has left.
  virtual bool StillNeeds(ShardId /*shard*/) const { return false; }

  Context& context_;
  const Topics& topics_;
  std::map<ShardId, std::unique_ptr<Feed>> feeds_;

 private:
  std::list<std::unique_ptr<Feed>> draining_;
};

// Call Follow on the result.
std::unique_ptr<Feeds> MakePlainFeeds(Context& context, const Topics& topics);
std::unique_ptr<Feeds> MakeClusterFeeds(Router& router, const Topics& topics);

// The most that one queue holds back to put messages in order, or to tell copies apart.
inline constexpr size_t kMaxHeldBackBytes = 64 << 20;

// Whether a message is on a channel, or about a key, of Keyway's own.
bool IsReserved(const Message& message, const std::optional<KeyEvent>& event);

}  // namespace keyway
