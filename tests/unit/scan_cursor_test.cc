#include "proxy/commands/keyspace/scan_cursor.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>
#include <set>

namespace keyway {
namespace {

constexpr uint64_t kSlots = 24;

// Shards that hold one key for each slot. A server's cursor counts through the slots, in an order
// of the server's own.
class World {
 public:
  explicit World(unsigned seed) : random_(seed) {
    topology.shards = {{.id = 0}, {.id = 3}, {.id = kMaxShards - 1}};
    for (Slot slot = 0; slot < kSlots; ++slot) Give(slot, AnyShard());
  }

  // Restarts a server; or moves a slot, adds a shard, or drains and removes one.
  void Change() {
    if (Chance(3)) {
      servers_[AnyShard()] = random_();
      return;
    }
    const auto id = static_cast<ShardId>(random_() % 6);
    if (topology.Find(id) == nullptr) {
      topology.shards.push_back({.id = id});
    } else if (Chance(4)) {
      std::erase_if(topology.shards, [id](const Shard& shard) { return shard.id == id; });
    }
    for (Slot slot = 0; slot < kSlots; ++slot) {
      const bool orphaned = topology.Find(topology.slots.OwnerOf(slot)) == nullptr;
      if (orphaned || Chance(kSlots)) Give(slot, AnyShard());
    }
  }

  // One SCAN. Returns the next cursor.
  uint64_t Scan(uint64_t number) {
    ScanCursor cursor(number, topology.ownership, stops_.size());
    const ShardId shard = stops_[cursor.stop()];
    const auto slot = static_cast<Slot>((cursor.position() + servers_[shard] % kSlots) % kSlots);
    if (topology.slots.OwnerOf(slot) == shard) seen.insert(slot);
    cursor.Advance((cursor.position() + 1) % kSlots, servers_[shard]);
    return cursor.Encode(topology.ownership).value_or(UINT64_MAX);
  }

  bool Chance(unsigned one_in) { return random_() % one_in == 0; }

  Topology topology;
  std::multiset<Slot> seen;

 private:
  ShardId AnyShard() { return topology.shards[random_() % topology.shards.size()].id; }

  void Give(Slot slot, ShardId shard) {
    topology.slots.Assign(SlotSet().set(slot), shard);
    topology.ownership += 1 << 14;  // a change that only a wide checksum sees
    stops_ = ScanStops(topology);
  }

  std::mt19937_64 random_;
  std::map<ShardId, uint64_t> servers_;
  std::vector<ShardId> stops_;
};

TEST(ScanCursor, SeesEachKeyOnceIfNothingMoves) {
  World world(1);
  for (uint64_t cursor = world.Scan(0); cursor != 0;) cursor = world.Scan(cursor);
  for (Slot slot = 0; slot < kSlots; ++slot) EXPECT_EQ(world.seen.count(slot), 1);
}

TEST(ScanCursor, SeesEveryKeyWhileSlotsMoveAndServersComeAndGo) {
  for (unsigned seed = 1; seed <= 300; ++seed) {
    World world(seed);
    unsigned changes = 1 + seed % 5;
    for (uint64_t cursor = world.Scan(0); cursor != 0; cursor = world.Scan(cursor)) {
      ASSERT_LT(cursor, uint64_t{1} << 53);
      if (changes == 0 || !world.Chance(20)) continue;
      --changes;
      world.Change();
    }
    for (Slot slot = 0; slot < kSlots; ++slot) ASSERT_TRUE(world.seen.contains(slot)) << seed;
  }
}

TEST(ScanCursor, StopsGoBySlotsAndNotByIds) {
  Topology topology{.shards = {{.id = 1}, {.id = 2}, {.id = 3}, {.id = 4}}};
  topology.slots = SlotMap::Even(std::array<ShardId, 2>{2, 1});
  topology.imports = {{7, 4}, {16000, 2}};
  EXPECT_EQ(ScanStops(topology), (std::vector<ShardId>{2, 1, 4, 2}));
}

TEST(ScanCursor, FitsADoubleWhereItCanAndRefusesWhatFitsNoInteger) {
  const auto encode = [](uint64_t position) {
    ScanCursor cursor(0, UINT64_MAX, 16);
    cursor.Advance(position - 1, 0);
    return cursor.Encode(UINT64_MAX);
  };
  EXPECT_LT(encode(uint64_t{1} << 28).value_or(UINT64_MAX), uint64_t{1} << 53);
  EXPECT_LT(encode(uint64_t{1} << 38).value_or(UINT64_MAX), uint64_t{1} << 63);
  EXPECT_FALSE(encode(uint64_t{1} << 39));
}

}  // namespace
}  // namespace keyway
