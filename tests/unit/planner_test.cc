#include "tools/keywayctl/planner/planner.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace keyway {
namespace {

constexpr ShardId kShards = 8;

std::vector<ShardId> FirstShards(size_t count) {
  std::vector<ShardId> shards(count);
  std::iota(shards.begin(), shards.end(), 0);
  return shards;
}

std::map<ShardId, double> EqualWeights(size_t count) {
  std::map<ShardId, double> weights;
  for (const ShardId shard : FirstShards(count)) weights[shard] = 1;
  return weights;
}

int Pick(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

SlotMap AnyMap() {
  SlotMap map;
  for (int first = 0; first < kSlotCount;) {
    const int last = std::min(kSlotCount - 1, first + Pick(0, 5000));
    map.Assign(ToSet({static_cast<Slot>(first), static_cast<Slot>(last)}), Pick(0, kShards - 1));
    first = last + 1;
  }
  return map;
}

SlotMap After(SlotMap map, const std::vector<Transfer>& transfers) {
  const SlotMap before = map;
  for (const Transfer& transfer : transfers) {
    EXPECT_TRUE((transfer.slots & ~before.SlotsOf(transfer.source)).none());
    map.Assign(transfer.slots, transfer.target);
  }
  return map;
}

int Moved(const std::vector<Transfer>& transfers) {
  size_t moved = 0;
  for (const Transfer& transfer : transfers) moved += transfer.slots.count();
  return static_cast<int>(moved);
}

int Owned(const SlotMap& map, ShardId shard) {
  return static_cast<int>(map.SlotsOf(shard).count());
}

int Ranges(const SlotMap& map) {
  int ranges = 1;
  for (Slot slot = 1; slot < kSlotCount; ++slot) {
    if (map.OwnerOf(slot) != map.OwnerOf(slot - 1)) ++ranges;
  }
  return ranges;
}

std::vector<int64_t> BytesByShard(const SlotMap& map, const std::vector<int64_t>& bytes) {
  std::vector<int64_t> sums(kShards);
  for (Slot slot = 0; slot < kSlotCount; ++slot) sums[map.OwnerOf(slot)] += bytes[slot];
  return sums;
}

TEST(Planner, OneShardSplitsIntoOneRangeEach) {
  const SlotMap one = SlotMap::Even(FirstShards(1));
  EXPECT_TRUE(After(one, PlanByWeight(one, EqualWeights(4))) == SlotMap::Even(FirstShards(4)));
}

TEST(Planner, NewShardTakesNeighbouringRanges) {
  const SlotMap three = SlotMap::Even(FirstShards(3));
  const std::vector<Transfer> plan = PlanByWeight(three, EqualWeights(4));
  EXPECT_EQ(Moved(plan), 4096);
  EXPECT_EQ(ToRanges(After(three, plan).SlotsOf(3)).size(), 2);
}

TEST(Planner, MoveSkipsSlotsThatAreThereAlready) {
  const std::vector<Transfer> plan =
      PlanMove(SlotMap::Even(FirstShards(2)), ToSet({8000, 9000}), 1);
  ASSERT_EQ(plan.size(), 1);
  EXPECT_EQ(FormatSlots(plan[0].slots), "8000-8191");
}

TEST(Planner, SlotTooBigToHelpStaysWithItsEmptyNeighbours) {
  std::vector<int64_t> bytes(kSlotCount);
  bytes[100] = 1 << 30;
  EXPECT_TRUE(PlanByMemory(SlotMap::Even(FirstShards(2)), FirstShards(2), bytes).empty());
}

RC_GTEST_PROP(Planner, SharesAreReachedByTheFewestMoves, ()) {
  const SlotMap map = AnyMap();
  std::map<ShardId, double> weights;
  double total = 0;
  for (const ShardId shard : FirstShards(kShards)) {
    weights[shard] = Pick(shard == 0 ? 1 : 0, 4);
    total += weights[shard];
  }
  const std::vector<Transfer> plan = PlanByWeight(map, weights);
  const SlotMap after = After(map, plan);

  int must_leave = 0;
  int must_arrive = 0;
  for (const auto& [shard, weight] : weights) {
    const double share = kSlotCount * weight / total;
    RC_ASSERT(std::abs(Owned(after, shard) - share) < 1);
    must_leave += std::max(0, Owned(map, shard) - static_cast<int>(std::ceil(share)));
    must_arrive += std::max(0, static_cast<int>(share) - Owned(map, shard));
  }
  RC_ASSERT(Moved(plan) == std::max(must_leave, must_arrive));
  RC_ASSERT(Ranges(after) < Ranges(map) + kShards);
  RC_ASSERT(PlanByWeight(after, weights).empty());
}

RC_GTEST_PROP(Planner, DrainMovesOnlyTheLeaversSlotsToTheSmallest, ()) {
  const SlotMap map = AnyMap();
  const std::vector<ShardId> staying = FirstShards(Pick(1, kShards));
  const std::vector<Transfer> plan = PlanDrain(map, staying);
  const SlotMap after = After(map, plan);

  int kept = 0;
  int smallest = kSlotCount;
  for (const ShardId shard : staying) {
    kept += Owned(after, shard);
    smallest = std::min(smallest, Owned(after, shard));
  }
  RC_ASSERT(kept == kSlotCount);
  for (const Transfer& transfer : plan) {
    RC_ASSERT(transfer.source >= staying.size());
    RC_ASSERT(Owned(after, transfer.target) <= smallest + 1);
  }
}

RC_GTEST_PROP(Planner, MemoryEndsWithinOneSlotOfEven, ()) {
  const SlotMap map = AnyMap();
  std::vector<int64_t> bytes(kSlotCount);
  const int stride = Pick(1, 50);
  const int heaviest = Pick(1, 100000);
  for (int slot = 0; slot < kSlotCount; slot += stride) bytes[slot] = 1 + slot * 7919 % heaviest;
  const SlotMap after = After(map, PlanByMemory(map, FirstShards(kShards), bytes));

  const int64_t mean = std::reduce(bytes.begin(), bytes.end()) / kShards;
  const int64_t fullest = std::ranges::max(BytesByShard(after, bytes));
  RC_ASSERT(fullest <= std::ranges::max(BytesByShard(map, bytes)));
  RC_ASSERT(fullest <= mean + mean / 50 + heaviest + 1);
}

}  // namespace
}  // namespace keyway
