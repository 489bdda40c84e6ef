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
//
// While a shard that owns slots has no open feed, there is a gap. The subscribers that depend on it
// most are interrupted as it begins, and all that it could have served as it ends. In between they
// may subscribe again and are left alone, so a dead shard causes no loop of reconnecting.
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

  // Catches up with the worker's topology. Tick does so too.
  virtual void Follow();
  virtual void Tick();

  // Null if there is none.
  Feed* Find(ShardId shard) const;

 protected:
  Feeds(Context& context, Topics& topics) : context_(context), topics_(topics) {}

  void OnChange() override;
  void SubscribeAll(Feed& feed, TopicKind kind) const;
  bool IsOpen(ShardId shard) const { return Find(shard) != nullptr && Find(shard)->is_open(); }
  bool OwnsSlots(ShardId shard) const { return owners_[shard]; }
  // Whether PUBLISH sends this topic's messages to the shard.
  bool IsHome(ShardId shard, const Topic& topic) const;
  // Whether the shard may have messages of this topic that no other feed brings.
  virtual bool MayAloneBring(ShardId /*shard*/, const Topic& /*topic*/) const { return true; }
  // Whether a feed must stay although its shard has left.
  virtual bool StillNeeds(ShardId /*shard*/) const { return false; }

  Context& context_;
  Topics& topics_;
  std::map<ShardId, std::unique_ptr<Feed>> feeds_;

 private:
  void ReplaceFeeds();

  std::list<std::unique_ptr<Feed>> draining_;
  std::shared_ptr<const Topology> followed_;
  ShardSet owners_;
  ShardSet gaps_;
};

// Call Follow on the result.
std::unique_ptr<Feeds> MakePlainFeeds(Context& context, Topics& topics);
std::unique_ptr<Feeds> MakeClusterFeeds(Router& router, Topics& topics);

// The most that one queue holds back to put messages in order, or to tell copies apart.
inline constexpr size_t kMaxHeldBackBytes = 64 << 20;

// Whether a message is on a channel, or about a key, of Keyway's own.
bool IsReserved(const Message& message, const std::optional<KeyEvent>& event);

}  // namespace keyway
