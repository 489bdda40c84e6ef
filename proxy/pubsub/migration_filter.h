#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "proxy/pubsub/feeds.h"

namespace keyway {

// Drops the keyspace events that a cluster's migrations cause. A suspect event waits until every
// feed has caught up, and later events wait behind it.
//
// MIGRATE's events come as a pair: "restore" on one node and "del" on another. Those of an atomic
// migration can be any, but come from a node that does not serve the slot yet.
class MigrationFilter {
 public:
  // Brings both halves, whichever the clients want.
  static constexpr std::string_view kPattern = "__keyevent@*__:[dr]e[ls]*";

  MigrationFilter(Context& context, Feeds& feeds, const Topics& topics)
      : context_(context), feeds_(feeds), topics_(topics) {}

  void OnEvent(ShardId from, const Message& message, const KeyEvent& event);
  void Tick();

 private:
  struct Held {
    ShardId from = 0;
    std::string wire;
    std::optional<Slot> foreign_slot;  // the key's, if the node is not known to own it
  };
  // The nodes on which each key was lately restored, or deleted.
  using Sightings = std::map<std::string, std::set<ShardId>, std::less<>>;
  struct Round {
    Sightings restored;
    Sightings deleted;
  };

  bool OwnsOrJustOwned(ShardId shard, Slot slot) const;
  Task<> Run();
  Task<> Probe(ShardId shard, Slot slot);
  void ReleaseOldest();
  bool WasSeenElsewhere(Sightings Round::*what, std::string_view key, ShardId than) const;

  Context& context_;
  Feeds& feeds_;
  const Topics& topics_;
  std::deque<Held> held_;
  size_t held_bytes_ = 0;
  uint64_t released_ = 0;
  std::deque<Round> rounds_;  // the newest last
  // For this round's suspect events: whether their node refuses commands on their slot.
  std::map<std::pair<ShardId, Slot>, bool> refuses_;
  std::deque<std::shared_ptr<const Topology>> recent_;  // one for each tick
  Task<> task_;
};

}  // namespace keyway
