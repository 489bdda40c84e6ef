#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "common/slots/slot_set.h"

namespace keyway {

// Stays the same for as long as the shard is a member.
using ShardId = uint16_t;
inline constexpr ShardId kMaxShards = 1023;
inline constexpr ShardId kNoShard = kMaxShards;
using ShardSet = std::bitset<kNoShard + 1>;

// Which shard owns each slot.
class SlotMap {
 public:
  SlotMap() {
    owners_.fill(kNoShard);
    run_owners_.fill(kNoShard);
  }

  // One range for each shard, in the order given, cut where redis-cli cuts a new cluster.
  static SlotMap Even(std::span<const ShardId> shards);

  ShardId OwnerOf(Slot slot) const {
    const ShardId owner = run_owners_[slot / kRunLength];
    return owner != kSeveral ? owner : owners_[slot];
  }
  SlotSet SlotsOf(ShardId shard) const;
  void Assign(const SlotSet& slots, ShardId shard);

  bool operator==(const SlotMap&) const = default;

 private:
  static constexpr int kRunLength = 64;
  static constexpr ShardId kSeveral = UINT16_MAX;

  void Summarize();

  // The owner of each run of slots, if it has only one. Unlike `owners_`, this stays in the cache.
  std::array<ShardId, kSlotCount / kRunLength> run_owners_;
  std::array<ShardId, kSlotCount> owners_;
};

}  // namespace keyway
