#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "common/slots/slot_map.h"
#include "tools/keywayctl/base/plan.h"

// Decides which slots go where. Slots leave in contiguous ranges, and by preference to the shard
// that owns their neighbours. A slot that has no owner is left as it is.
namespace keyway {

// Gives each shard its share of the slots, to within one, by moving as few as that takes. A shard
// that is not listed has a weight of 0. Some weight must be positive.
std::vector<Transfer> PlanByWeight(const SlotMap& map, const std::map<ShardId, double>& weights);

// Moves the slots of every other shard to those of `staying` that have the fewest, and no more.
std::vector<Transfer> PlanDrain(const SlotMap& map, std::span<const ShardId> staying);

// Evens out the bytes as far as whole slots allow, unless they are even to within 2% already.
std::vector<Transfer> PlanByMemory(const SlotMap& map, std::span<const ShardId> shards,
                                   std::span<const int64_t> slot_bytes);

// Moves those of `slots` that `target` does not own yet.
std::vector<Transfer> PlanMove(const SlotMap& map, const SlotSet& slots, ShardId target);

}  // namespace keyway
