#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "common/net/connection.h"
#include "common/topology/topology.h"

namespace keyway {

// What a shard's primary says of itself.
struct ShardFigures {
  static ShardFigures FromInfo(std::string_view info);

  double keys = 0;
  double used_bytes = 0;
  double max_bytes = 0;  // 0: no limit
  double cpu_seconds = 0;
  double hits = 0;
  double misses = 0;
  double evictions = 0;
  double replicas = 0;
  // Of the replica that is furthest behind.
  double lag_bytes = 0;
  double lag_seconds = 0;
  // Of one core, since the reading before.
  double cpu_share = 0;
};

// Reads INFO from every shard, again and again, so that a scrape never waits for one.
class ShardMonitor {
 public:
  static constexpr Milliseconds kPeriod{1000};

  explicit ShardMonitor(Loop& loop) : loop_(loop) {}

  void Follow(const Topology& topology, const Access& access);
  // Nothing, if the shard did not answer when it was last asked.
  std::optional<ShardFigures> FiguresOf(ShardId shard) const;

 private:
  struct Watch {
    Address primary;
    std::optional<ShardFigures> figures;
    Task<> task;
  };

  Task<> Poll(Watch& watch);
  Task<> PollWhileConnected(Watch& watch);

  Loop& loop_;
  Access access_;
  std::map<ShardId, Watch> watches_;
};

}  // namespace keyway
