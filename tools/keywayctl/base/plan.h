#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "common/topology/stored_map.h"
#include "tools/keywayctl/base/state.h"

namespace keyway {

inline bool Contains(const std::vector<ShardId>& shards, ShardId shard) {
  return std::ranges::find(shards, shard) != shards.end();
}

// A change of the deployment, done in the order of these members. No slot is in two transfers, and
// no two transfers have the same source and target.
struct Plan {
  bool empty() const {
    return joining.empty() && transfers.empty() && leaving.empty() && weights.empty();
  }

  std::vector<ShardState> joining;  // as Deployment::Inspect gave them
  std::vector<Transfer> transfers;
  std::vector<ShardId> leaving;       // they own no slot once the transfers are done
  std::map<ShardId, double> weights;  // to store, if they change

  std::string summary;  // for the history and for other admins, such as "add 10.0.0.4:6379"
};

}  // namespace keyway
