#pragma once

#include <memory>
#include <vector>

#include "proxy/backend/link.h"

namespace keyway {

// One worker's links for one profile. The router makes them as they are needed.
struct LinkSet {
  struct Spare {
    std::shared_ptr<Link> link;
    Milliseconds since{0};
  };
  struct ToShard {
    std::shared_ptr<Link> shared;
    std::vector<Spare> spares;  // private links that nobody has borrowed, the oldest first
  };

  ToShard& operator[](ShardId shard) {
    if (shard >= shards.size()) shards.resize(shard + 1);
    return shards[shard];
  }

  Profile profile;
  std::vector<ToShard> shards;  // by ShardId
  Milliseconds unused_for{0};
};

}  // namespace keyway
