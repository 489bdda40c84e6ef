#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>

#include "proxy/pubsub/feeds.h"

namespace keyway {

// Drops the keyspace events that a cluster's MIGRATE causes. They come as a pair, "restore" on one
// node and "del" on another, so each waits until every feed has caught up and could have brought
// the other. Later events wait behind it.
class MigrationFilter {
 public:
  // Brings both halves, whichever the clients want.
  static constexpr std::string_view kPattern = "__keyevent@*__:[dr]e[ls]*";

  MigrationFilter(Feeds& feeds, const Topics& topics) : feeds_(feeds), topics_(topics) {}

  void OnEvent(ShardId from, const Message& message, const KeyEvent& event);

 private:
  struct Held {
    ShardId from = 0;
    std::string wire;
  };
  // The nodes on which each key was lately restored, or deleted.
  using Sightings = std::map<std::string, std::set<ShardId>, std::less<>>;
  struct Round {
    Sightings restored;
    Sightings deleted;
  };

  Task<> Run();
  void ReleaseOldest();
  bool WasSeenElsewhere(Sightings Round::*what, std::string_view key, ShardId than) const;

  Feeds& feeds_;
  const Topics& topics_;
  std::deque<Held> held_;
  size_t held_bytes_ = 0;
  uint64_t released_ = 0;
  std::deque<Round> rounds_;  // the newest last
  Task<> task_;
};

}  // namespace keyway
