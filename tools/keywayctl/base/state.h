#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "common/slots/slot_map.h"
#include "common/topology/server_info.h"

namespace keyway {

// A shard, or a server that is about to become one, as keywayctl found it.
struct ShardState {
  // Fills in the figures from the text of INFO, with its memory and keyspace sections.
  void ReadInfo(std::string_view info);
  int64_t TotalKeys() const;
  int64_t MeanKeyBytes() const { return keys.empty() ? 0 : data_bytes / TotalKeys(); }
  // Throws Error if it did not answer before, or does not now.
  Task<std::unique_ptr<Connection>> Connect(Loop& loop, const Access& access) const;

  ShardId id = 0;
  Address address;  // what users call it; may be a Sentinel address
  Address primary;  // where to connect
  std::vector<Address> replicas;
  double weight = 1;    // as the last rebalance by weight left it
  std::string failure;  // why it did not answer; if set, the figures are unknown

  KeyCounts keys;
  int64_t used_bytes = 0;
  int64_t data_bytes = 0;  // the part of `used_bytes` that keys account for
  int64_t max_bytes = 0;   // 0: no limit
};

}  // namespace keyway
