#include "tools/keywayctl/copy/backlog.h"

#include <gtest/gtest.h>

namespace keyway {
namespace {

const SlotSet kAll = ~SlotSet();

TEST(Backlog, KeepsANameForEachSlotThatItsDatabasesMayBeIn) {
  Pins pins;
  pins.list.push_back({.database = 4, .slot = 7});
  Backlog backlog(kAll, pins);
  backlog.Written("b");
  backlog.Written("b");
  const std::vector<WrittenKey> taken = backlog.TakeWritten(kAll, false);
  ASSERT_EQ(taken.size(), 2U);
  EXPECT_EQ(taken[0].slot, 7);
  EXPECT_EQ(taken[1].slot, HashSlot("b"));
  EXPECT_EQ(backlog.written_bytes(), 0U);
}

TEST(Backlog, IgnoresSlotsThatHaveFlipped) {
  Backlog backlog(kAll, {});
  backlog.Written("a");
  backlog.Forget(SlotSet().set(HashSlot("a")));
  backlog.Written("a");
  backlog.Add({.name = "{a}stream"});
  EXPECT_TRUE(backlog.missed_a_write());
  EXPECT_TRUE(backlog.TakeWritten(kAll, true).empty());
  EXPECT_TRUE(backlog.TakeStreams(kAll).empty());
}

TEST(Backlog, KeepsUntrackedNamesForTheHold) {
  Backlog backlog(kAll, {});
  backlog.Untracked("a");
  EXPECT_TRUE(backlog.TakeWritten(kAll, false).empty());
  backlog.Written("a");
  EXPECT_EQ(backlog.TakeWritten(kAll, true).size(), 1U);
  EXPECT_EQ(backlog.written_bytes(), 0U);
}

TEST(Backlog, GivesUpASlotRatherThanGrowPastItsLimit) {
  Backlog backlog(kAll, {});
  backlog.Written("a");
  const std::string name = "{b}" + std::string(Backlog::kMaxWrittenBytes / 10, 'x');
  for (int i = 0; i < 12; ++i) {
    backlog.Written(name + std::to_string(i));
    EXPECT_LE(backlog.written_bytes(), Backlog::kMaxWrittenBytes);
  }
  EXPECT_TRUE(backlog.IsWritten("{b}any", 0));
  EXPECT_EQ(backlog.TakeWritten(kAll, true).size(), 1U);
  EXPECT_EQ(backlog.TakeLost(kAll), SlotSet().set(HashSlot("b")));
}

}  // namespace
}  // namespace keyway
