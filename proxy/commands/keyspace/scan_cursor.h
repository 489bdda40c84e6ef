#pragma once

#include <cstdint>
#include <optional>

#include "common/topology/topology.h"

namespace keyway {

// How far a SCAN has come. It goes through the shards by ascending id, and goes back for slots that
// have moved to where it has been already. It needs no state in the proxy.
class ScanCursor {
 public:
  // Any number is taken, as by Redis. 0 is the start.
  ScanCursor(uint64_t number, const Topology& topology);

  // Takes note of the slots that have moved, and returns the shard to ask, or null at the end.
  const Shard* Follow(const Topology& topology);
  // That shard's own cursor.
  uint64_t position() const { return position_; }
  // Takes the cursor that it answered with.
  void Advance(uint64_t position);

  // Never 0, and fits a signed 64-bit integer. Returns nothing if the position is too large.
  std::optional<int64_t> Encode(const Topology& topology) const;

 private:
  // Going back is put off, so that a scan gets on while slots keep moving.
  enum class Repeat : uint8_t { kNothing, kThisShard, kAllShards };

  ShardId shard_ = 0;
  uint64_t position_ = 0;
  Repeat repeat_ = Repeat::kNothing;
  uint64_t ownership_ = 0;  // the moves up to this one are noted
};

}  // namespace keyway
