#include "common/slots/slot.h"

#include <gtest/gtest.h>

#include "common/slots/slot_map.h"

namespace keyway {
namespace {

TEST(SlotTest, ChecksumIsXmodem) { EXPECT_EQ(Crc16("123456789"), 0x31c3); }

TEST(SlotTest, OnlyTheFirstNonEmptyTagIsHashed) {
  EXPECT_EQ(HashedPart("a{b}c{d}"), "b");
  EXPECT_EQ(HashedPart("a{{b}}"), "{b");
  EXPECT_EQ(HashedPart("a{}{b}"), "a{}{b}");
  EXPECT_EQ(HashedPart("a}{b"), "a}{b");
}

TEST(SlotTest, EverySlotHasATag) {
  for (Slot slot = 0; slot < kSlotCount; ++slot) ASSERT_EQ(HashSlot(TagFor(slot) + "x"), slot);
}

TEST(SlotMapTest, FiveEvenShardsOwnTheRangesOfRedisCluster) {
  const std::vector<ShardId> shards = {0, 1, 2, 3, 4};
  const SlotMap map = SlotMap::Even(shards);
  std::string ranges;
  for (const ShardId shard : shards) ranges += FormatSlots(map.SlotsOf(shard)) + ' ';
  EXPECT_EQ(ranges, "0-3276 3277-6553 6554-9829 9830-13106 13107-16383 ");
}

TEST(SlotSetTest, TextRoundTripsAndBadTextIsRefused) {
  EXPECT_EQ(FormatSlots(ParseSlots("0-99,200,16383").value()), "0-99,200,16383");
  for (const char* bad : {"5-4", "16384", "-1", "1-", "a", "1-2-3"}) {
    EXPECT_FALSE(ParseSlots(bad)) << bad;
  }
}

}  // namespace
}  // namespace keyway
