#include "proxy/commands/keyspace/scan_cursor.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace keyway {
namespace {

constexpr uint64_t kSlots = 24;

// Shards that hold one key for each slot, and whose own cursor is the next slot to look at.
class World {
 public:
  explicit World(unsigned seed) : random_(seed) {
    topology.cluster = seed % 2 == 0;
    topology.ownership = 65530;  // about to wrap around in a cursor
    topology.shards = {{.id = 0}, {.id = 3}, {.id = kMaxShards - 1}};
    for (Slot slot = 0; slot < kSlots; ++slot) Give(slot, AnyShard());
  }

  // Moves a slot, adds a shard, or drains and removes one.
  void Change() {
    const auto id = static_cast<ShardId>(random_() % 6);
    if (topology.Find(id) == nullptr) {
      topology.shards.push_back({.id = id});
      std::ranges::sort(topology.shards, {}, &Shard::id);
    } else if (random_() % 4 == 0) {
      std::erase_if(topology.shards, [id](const Shard& shard) { return shard.id == id; });
    }
    for (Slot slot = 0; slot < kSlots; ++slot) {
      const bool orphaned = topology.Find(topology.slots.OwnerOf(slot)) == nullptr;
      if (orphaned || random_() % kSlots == 0) Give(slot, AnyShard());
    }
  }

  // One SCAN. Returns the next cursor.
  int64_t Scan(int64_t number) {
    ScanCursor cursor(number, topology);
    if (const Shard* shard = cursor.Follow(topology)) {
      const auto slot = static_cast<Slot>(cursor.position());
      if (topology.slots.OwnerOf(slot) == shard->id) seen.insert(slot);
      cursor.Advance((slot + 1) % kSlots);
    }
    return cursor.Follow(topology) == nullptr ? 0 : cursor.Encode(topology).value_or(-1);
  }

  bool Chance(unsigned one_in) { return random_() % one_in == 0; }

  Topology topology;
  std::multiset<Slot> seen;

 private:
  Shard& AnyShard() { return topology.shards[random_() % topology.shards.size()]; }

  void Give(Slot slot, Shard& shard) {
    topology.slots.Assign(SlotSet().set(slot), shard.id);
    shard.gained_at = ++topology.ownership;
  }

  std::minstd_rand random_;
};

TEST(ScanCursor, SeesEachKeyOnceIfNothingMoves) {
  World world(1);
  for (int64_t cursor = world.Scan(0); cursor != 0;) cursor = world.Scan(cursor);
  for (Slot slot = 0; slot < kSlots; ++slot) EXPECT_EQ(world.seen.count(slot), 1);
}

TEST(ScanCursor, SeesEveryKeyWhileSlotsMoveAndShardsComeAndGo) {
  for (unsigned seed = 1; seed <= 500; ++seed) {
    World world(seed);
    unsigned changes = 1 + seed % 5;
    for (int64_t cursor = world.Scan(0); cursor != 0; cursor = world.Scan(cursor)) {
      ASSERT_GT(cursor, 0);
      if (changes == 0 || !world.Chance(20)) continue;
      --changes;
      world.Change();
    }
    for (Slot slot = 0; slot < kSlots; ++slot) ASSERT_TRUE(world.seen.contains(slot)) << seed;
  }
}

TEST(ScanCursor, RefusesAPositionThatDoesNotFit) {
  const World world(1);
  ScanCursor cursor(0, world.topology);
  cursor.Advance((uint64_t{1} << 35) - 1);
  EXPECT_GT(cursor.Encode(world.topology), 0);
  cursor.Advance(uint64_t{1} << 35);
  EXPECT_FALSE(cursor.Encode(world.topology));
}

}  // namespace
}  // namespace keyway
