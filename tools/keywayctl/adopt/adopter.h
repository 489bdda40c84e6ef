#pragma once

#include "common/net/connection.h"
#include "tools/keywayctl/base/deployment.h"
#include "tools/keywayctl/inspect/inspector.h"

namespace keyway {

// Moves keys to the shards that own their slots, on plain servers that nobody else writes to. It
// may be interrupted and run again.
class Adopter {
 public:
  Adopter(Loop& loop, const Access& access, const DeploymentState& state,
          const MoveOptions& options)
      : loop_(loop), access_(access), state_(state), options_(options), throttle_(loop, options) {}

  // Throws, naming the cause, if some shard could not take another's keys.
  Task<> Check();
  // Returns the keys that it left on `source`, because their owner has a key of that name too.
  Task<ShardAudit> Drain(const ShardState& source, Progress& progress);

 private:
  struct Route;

  Task<> Recover(Route& route);
  Task<> Offer(Route& route, int database, std::vector<std::string> keys, ShardAudit& conflicts);
  Task<> Carry(Route& route, int database, std::vector<std::string> keys);

  Loop& loop_;
  const Access& access_;
  const DeploymentState& state_;
  const MoveOptions& options_;
  Throttle throttle_;
};

}  // namespace keyway
