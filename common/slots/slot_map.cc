#include "common/slots/slot_map.h"

#include <algorithm>

namespace keyway {

SlotMap SlotMap::Even(std::span<const ShardId> shards) {
  SlotMap map;
  size_t slot = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    const size_t rounded_end = ((i + 1) * kSlotCount + shards.size() / 2) / shards.size();
    while (slot < rounded_end) map.owners_[slot++] = shards[i];
  }
  map.Summarize();
  return map;
}

SlotSet SlotMap::SlotsOf(ShardId shard) const {
  SlotSet slots;
  for (Slot slot = 0; slot < kSlotCount; ++slot) slots[slot] = owners_[slot] == shard;
  return slots;
}

void SlotMap::Assign(const SlotSet& slots, ShardId shard) {
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (slots[slot]) owners_[slot] = shard;
  }
  Summarize();
}

void SlotMap::Summarize() {
  for (size_t run = 0; run < run_owners_.size(); ++run) {
    const auto owners = std::span(owners_).subspan(run * kRunLength, kRunLength);
    run_owners_[run] = std::ranges::count(owners, owners[0]) == kRunLength ? owners[0] : kSeveral;
  }
}

}  // namespace keyway
