#include "common/topology/stored_map.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "common/topology/map_tracker.h"

namespace keyway {
namespace {

std::string FixtureText() {
  std::ostringstream text;
  text << std::ifstream(std::filesystem::path(KEYWAY_FIXTURES) / "map_format_1.json").rdbuf();
  return text.str();
}

std::string FaultOf(const std::string& text) {
  try {
    StoredMap::Parse(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

TEST(StoredMap, Format1Opens) {
  const StoredMap map = StoredMap::Parse(FixtureText());
  EXPECT_EQ(map.epoch, 42U);
  EXPECT_EQ(map.At(2).address.service, "b");
  EXPECT_EQ(map.At(2).weight, 2.5);
  EXPECT_EQ(map.At(3).gained_at, 7U);
  EXPECT_EQ(FormatSlots(map.slots.SlotsOf(0)), "100-8191");
  EXPECT_EQ(map.pins.SlotOf("rq\xff:jobs", 0), 5);
  EXPECT_EQ(map.pins.SlotOf("a", 3), 9000);
  EXPECT_EQ(map.OpenPlan().joining, std::vector<ShardId>{3});
  EXPECT_EQ(FormatSlots(map.OpenMove().held), "100-149,200");
  EXPECT_EQ(map.OpenMove().mover_client_id, 18);
  EXPECT_EQ(map.history.at(0).admin, "ops@bastion:77");
  EXPECT_EQ(StoredMap::Parse(map.ToText()).ToText(), map.ToText());
  EXPECT_EQ(FaultOf("\xef\xbb\xbf" + FixtureText() + "\r\n"), "none");
}

TEST(StoredMap, AnyBytesSurviveAsPrintableText) {
  StoredMap map = StoredMap::Parse(FixtureText());
  EXPECT_TRUE(rc::check([&](const std::string& bytes) {
    map.pins.list[0].prefix = "p" + bytes;
    map.OpenPlan().admin = bytes;
    const std::string text = map.ToText();
    RC_ASSERT(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }));
    const StoredMap read = StoredMap::Parse(text);
    RC_ASSERT(read.pins.list[0].prefix == "p" + bytes);
    RC_ASSERT(read.OpenPlan().admin == bytes);
  }));
}

TEST(StoredMap, DamageIsNamed) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"\"format\": 1", "\"format\": 2", "has format 2"},
      {"\"epoch\": 42", "\"epoch\": -1", "'epoch' must be a whole number"},
      {"0123456789abcdef", "0123456789abcde'", "'stamp' must be 16 hex digits"},
      {"100-8191", "101-8191", "a slot has no owner"},
      {"100-8191", "99-8191", "a slot has two owners"},
      {"100-8191", "100-16384", "'slots' must be ranges"},
      {"\"id\": 2", "\"id\": 0", "shard ids must ascend"},
      {"10.0.0.1:6379", "redis://user:secret@host", "no user or password here"},
      {"10.0.0.1:6379", "rediss://[::1]:6380", "two shards have the same address"},
      {"\\\\xff", "\\\\xf", "a backslash must begin"},
      {"\"target\": 3", "\"target\": 1", "between two shards of the map"},
      {"100-149,200", "99", "a held slot is not the source's"},
      {"\"plan\"", "\"nothing\"", "a move needs a plan"},
      {"\"leaving\": []", "\"leaving\": [9]", "unknown shard"},
      {"\"leaving\": []", "\"leaving\": " + std::string(100000, '['), "nested too deeply"},
      {"\"history\": [", "\"history\": ", "not JSON"}};
  for (const auto& [good, bad, fault] : cases) {
    std::string text = FixtureText();
    text.replace(text.find(good), good.size(), bad);
    EXPECT_NE(FaultOf(text).find(fault), std::string::npos) << FaultOf(text);
    EXPECT_EQ(FaultOf(text).find("secret"), std::string::npos);
  }
}

TEST(StoredMap, HistoryIsBounded) {
  StoredMap map = StoredMap::Parse(FixtureText());
  for (int i = 0; i < 200; ++i) map.Record("admin", std::to_string(i));
  const StoredMap read = StoredMap::Parse(map.ToText());
  EXPECT_EQ(read.history.size(), StoredMap::kMaxHistory);
  EXPECT_EQ(read.history.back().what, "199");
}

// Every shard has been seen with the fixture's hold.
class Tracker : public testing::Test {
 protected:
  Tracker() {
    for (int round = 0; round < 2; ++round) {
      for (const ShardId shard : {kSource, kThird, kTarget}) See(shard, hold_);
    }
  }

  const Address& At(ShardId shard) const { return hold_->At(shard).address; }
  void See(ShardId shard, const MapPtr& map) {
    tracker_.Saw(At(shard), tracker_.NextTicket(), run_ids_[shard], map);
  }
  std::string Held() const { return FormatSlots(tracker_.CurrentMove().value().held); }
  MapPtr Flip() const {
    StoredMap flip = hold_->Next();
    flip.OpenMove().flipped = hold_->OpenMove().held;
    flip.Give(flip.OpenMove().flipped, kTarget);
    return Share(flip);
  }

  static constexpr ShardId kSource = 0;
  static constexpr ShardId kThird = 2;
  static constexpr ShardId kTarget = 3;
  const MapPtr hold_ = Share(StoredMap::Parse(FixtureText()));
  std::map<ShardId, std::string> run_ids_ = {{kSource, hold_->OpenMove().source_run_id},
                                             {kThird, "third"},
                                             {kTarget, hold_->OpenMove().target_run_id}};
  MapTracker tracker_{"test"};
};

TEST_F(Tracker, AFlipCountsOnlyOnceTheTargetStoresIt) {
  const MapPtr flip = Flip();
  See(kSource, flip);
  EXPECT_EQ(Held(), "100-149,200");
  EXPECT_FALSE(tracker_.WriteFor(At(kThird)));
  EXPECT_EQ(tracker_.WriteFor(At(kTarget)).value().next, flip);
  See(kTarget, flip);
  EXPECT_EQ(Held(), "");
  EXPECT_EQ(tracker_.WriteFor(At(kThird)).value().next, flip);
}

TEST_F(Tracker, AFlipIsTakenBackFromATargetThatCameBackWithoutIt) {
  const MapPtr flip = Flip();
  See(kSource, flip);
  run_ids_[kTarget] = "restarted";
  See(kTarget, nullptr);
  EXPECT_FALSE(tracker_.WriteFor(At(kTarget)));
  See(kThird, hold_);
  See(kSource, flip);
  EXPECT_EQ(tracker_.WriteFor(At(kTarget)).value().next->slots.OwnerOf(100), kSource);
}

TEST_F(Tracker, TheTargetDecidesAndSkipsAnEpochOnceTheSourceIsReplaced) {
  run_ids_[kSource] = "promoted";
  See(kSource, hold_);
  tracker_.KilledMover("promoted", hold_);
  EXPECT_EQ(Held(), "100-299");
  const MapPtr decision = tracker_.WriteFor(At(kTarget)).value().next;
  EXPECT_EQ(decision->epoch, hold_->epoch + 2);
  EXPECT_EQ(decision->slots, hold_->slots);
  See(kTarget, decision);
  EXPECT_EQ(Held(), "");
}

TEST_F(Tracker, OnlyTheDeciderTakesBackAPinAndOnlyInTheEpochThatWasAbandoned) {
  StoredMap next = hold_->Next();
  next.move.reset();
  next.pins.list.push_back({.prefix = "job:", .pending = true});
  const MapPtr pending = Share(next);
  for (const ShardId shard : {kSource, kThird, kTarget}) See(shard, pending);
  tracker_.MissedAdmin(hold_);
  EXPECT_FALSE(tracker_.WriteFor(At(kSource)));
  tracker_.MissedAdmin(pending);
  EXPECT_FALSE(tracker_.WriteFor(At(kThird)));
  const MapTracker::Write write = tracker_.WriteFor(At(kSource)).value();
  EXPECT_EQ(write.expected, pending);
  EXPECT_EQ(write.next->pins, hold_->pins);
  EXPECT_FALSE(write.next->plan);
  See(kSource, Share(pending->Next()));
  EXPECT_FALSE(tracker_.WriteFor(At(kSource)));
}

TEST_F(Tracker, KillingTheMoverEndsOnlyThatHold) {
  tracker_.KilledMover(run_ids_[kSource], hold_);
  EXPECT_EQ(Held(), "");
  StoredMap again = hold_->Next();
  again.OpenMove().held[120] = true;
  See(kSource, Share(again));
  tracker_.KilledMover(run_ids_[kSource], hold_);
  EXPECT_EQ(Held(), "120");
}

TEST_F(Tracker, ARestartedShardIsDoubtedUntilTheOthersWereReadAgain) {
  const MapTracker::Ticket earlier = tracker_.NextTicket();
  run_ids_[kThird] = "restarted";
  See(kThird, hold_);
  See(kSource, hold_);
  tracker_.Saw(At(kTarget), earlier, run_ids_[kTarget], hold_);
  EXPECT_FALSE(tracker_.Trusts(At(kThird)));
  EXPECT_TRUE(tracker_.NeedsRead(At(kTarget)));
  tracker_.Lost(At(kTarget), tracker_.NextTicket());
  EXPECT_TRUE(tracker_.Trusts(At(kThird)));
}

}  // namespace
}  // namespace keyway
