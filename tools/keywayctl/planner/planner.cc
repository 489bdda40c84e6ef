#include "tools/keywayctl/planner/planner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

namespace keyway {
namespace {

constexpr double kEvenEnough = 1.02;

// A number for each shard id, and for kNoShard.
using Amounts = std::array<int64_t, kMaxShards + 1>;

std::span<const int64_t> OneEach() {
  static const std::vector<int64_t> kOnes(kSlotCount, 1);
  return kOnes;
}

Amounts SumByOwner(const SlotMap& map, std::span<const int64_t> costs) {
  Amounts sums{};
  for (Slot slot = 0; slot < kSlotCount; ++slot) sums[map.OwnerOf(slot)] += costs[slot];
  sums[kNoShard] = 0;
  return sums;
}

int64_t Total(const Amounts& amounts) { return std::reduce(amounts.begin(), amounts.end()); }

std::vector<Transfer> Difference(const SlotMap& before, std::span<const ShardId> after) {
  std::map<std::pair<ShardId, ShardId>, SlotSet> routes;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    const ShardId source = before.OwnerOf(slot);
    if (source != after[slot] && source != kNoShard) routes[{source, after[slot]}].set(slot);
  }
  std::vector<Transfer> transfers;
  transfers.reserve(routes.size());
  for (const auto& [route, slots] : routes) transfers.push_back({route.first, route.second, slots});
  return transfers;
}

// Hands slots from shards that are over their quota to shards that are under it.
class Leveller {
 public:
  Leveller(const SlotMap& map, std::span<const int64_t> costs, const Amounts& quotas)
      : map_(map), costs_(costs), surplus_(SumByOwner(map, costs)) {
    for (Slot slot = 0; slot < kSlotCount; ++slot) owners_.push_back(map.OwnerOf(slot));
    for (ShardId shard = 0; shard < kMaxShards; ++shard) {
      surplus_[shard] -= quotas[shard];
      if (quotas[shard] > 0) takers_.insert(takers_.begin(), shard);
    }
  }

  std::vector<Transfer> Run() {
    // Moving a border makes no new range.
    for (int slot = 1; slot < kSlotCount; ++slot) {
      if (owners_[slot - 1] == owners_[slot]) continue;
      Extend(owners_[slot - 1], slot, +1);
      Extend(owners_[slot], slot - 1, -1);
    }
    for (const SlotRange& range : RangesFromSmallest()) {
      for (int slot = range.last; slot >= range.first; --slot) {
        if (surplus_[owners_[slot]] <= 0 || costs_[slot] == 0) continue;
        const ShardId taker = *std::ranges::min_element(
            takers_, {}, [this](ShardId shard) { return surplus_[shard]; });
        Extend(taker, slot, -1);
        if (owners_[slot] == taker) Extend(taker, slot + 1, +1);
      }
    }
    return Difference(map_, owners_);
  }

 private:
  // Gives `taker` the slots from `slot` on, for as long as each makes things more even. Slots that
  // cost nothing go along only if they lie before one that does.
  void Extend(ShardId taker, int slot, int step) {
    for (int given = slot - step; slot >= 0 && slot < kSlotCount; slot += step) {
      int64_t& spare = surplus_[owners_[slot]];
      int64_t& lack = surplus_[taker];
      if (spare <= 0 || lack >= 0 || costs_[slot] >= spare - lack) return;
      if (costs_[slot] == 0) continue;
      spare -= costs_[slot];
      lack += costs_[slot];
      while (given != slot) {
        given += step;
        owners_[given] = taker;
      }
    }
  }

  std::vector<SlotRange> RangesFromSmallest() const {
    std::vector<SlotRange> ranges = {{0, 0}};
    for (Slot slot = 1; slot < kSlotCount; ++slot) {
      if (owners_[slot] != owners_[slot - 1]) ranges.push_back({slot, slot});
      ranges.back().last = slot;
    }
    std::ranges::stable_sort(ranges, {}, [](SlotRange range) { return range.size(); });
    return ranges;
  }

  const SlotMap& map_;
  std::span<const int64_t> costs_;
  Amounts surplus_;
  std::vector<ShardId> owners_;
  // By descending id: ranges are cut from their end, so new shards line up in ascending order.
  std::vector<ShardId> takers_;
};

}  // namespace

std::vector<Transfer> PlanByWeight(const SlotMap& map, const std::map<ShardId, double>& weights) {
  const Amounts owned = SumByOwner(map, OneEach());
  const int64_t slots = Total(owned);
  double total_weight = 0;
  for (const auto& [shard, weight] : weights) total_weight += weight;

  Amounts quotas{};
  std::vector<ShardId> may_round_up;
  for (const auto& [shard, weight] : weights) {
    const double share = static_cast<double>(slots) * weight / total_weight;
    quotas[shard] = static_cast<int64_t>(share);
    if (share != std::floor(share)) may_round_up.push_back(shard);
  }
  // An odd slot costs no move where it already is.
  std::stable_partition(may_round_up.begin(), may_round_up.end(),
                        [&](ShardId shard) { return owned[shard] > quotas[shard]; });
  int64_t odd_slots = slots - Total(quotas);
  for (const ShardId shard : may_round_up) {
    if (odd_slots-- > 0) ++quotas[shard];
  }
  return Leveller(map, OneEach(), quotas).Run();
}

std::vector<Transfer> PlanDrain(const SlotMap& map, std::span<const ShardId> staying) {
  const Amounts owned = SumByOwner(map, OneEach());
  Amounts quotas{};
  for (const ShardId shard : staying) quotas[shard] = owned[shard];
  for (int64_t left = Total(owned) - Total(quotas); left > 0; --left) {
    ++quotas[*std::ranges::min_element(staying, {}, [&](ShardId shard) { return quotas[shard]; })];
  }
  return Leveller(map, OneEach(), quotas).Run();
}

std::vector<Transfer> PlanByMemory(const SlotMap& map, std::span<const ShardId> shards,
                                   std::span<const int64_t> slot_bytes) {
  const Amounts held = SumByOwner(map, slot_bytes);
  const double mean = static_cast<double>(Total(held)) / static_cast<double>(shards.size());
  if (static_cast<double>(std::ranges::max(held)) <= mean * kEvenEnough) return {};
  Amounts quotas{};
  for (const ShardId shard : shards) quotas[shard] = static_cast<int64_t>(std::ceil(mean));
  return Leveller(map, slot_bytes, quotas).Run();
}

std::vector<Transfer> PlanMove(const SlotMap& map, const SlotSet& slots, ShardId target) {
  std::vector<ShardId> after;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    after.push_back(slots[slot] ? target : map.OwnerOf(slot));
  }
  return Difference(map, after);
}

}  // namespace keyway
