#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "common/slots/slot_set.h"

namespace keyway {

// Stays the same for as long as the shard is a member. Small enough to ride in a SCAN cursor.
using ShardId = uint16_t;
inline constexpr ShardId kMaxShards = 1023;
inline constexpr ShardId kNoShard = kMaxShards;

// Which shard owns each slot.
class SlotMap {
 public:
  SlotMap() { owners_.fill(kNoShard); }

  // One range for each shard, in the order given, cut where redis-cli cuts a new cluster.
  static SlotMap Even(std::span<const ShardId> shards);

  ShardId OwnerOf(Slot slot) const { return owners_[slot]; }
  SlotSet SlotsOf(ShardId shard) const;
  void Assign(const SlotSet& slots, ShardId shard);

  bool operator==(const SlotMap&) const = default;

 private:
  std::array<ShardId, kSlotCount> owners_;
};

}  // namespace keyway
