#include <gtest/gtest.h>

#include "common/log/rate_limit.h"
#include "proxy/server/descriptor_budget.h"
#include "proxy/stats/snapshot.h"

namespace keyway {
namespace {

Sampler::Clock::time_point fake_now;
Sampler::Clock::time_point FakeNow() { return fake_now; }

Findings FindingsOf(const Sampler& sampler) {
  Findings findings;
  sampler.AddTo(findings);
  return findings;
}

TEST(Sampler, FindsAKeyWithOnePercentOfHeavyTraffic) {
  Sampler sampler(FakeNow);
  for (int i = 0; i < 2'000'000; ++i) {
    const std::string key = i % 100 == 0 ? "hot" : std::to_string(i);
    sampler.SeeKey(key, HashSlot(key));
  }
  fake_now += std::chrono::seconds(10);
  Findings findings = FindingsOf(sampler);
  EXPECT_NEAR((findings.keys[{"hot", HashSlot("hot")}]), 2000, 600);
  EXPECT_NEAR(findings.slots[HashSlot("hot")], 2000, 600);
  EXPECT_EQ(findings.keys.size(), 1);
}

TEST(Sampler, CountsLightTrafficExactlyAndForgetsIt) {
  Sampler sampler(FakeNow);
  for (int i = 0; i < 30; ++i) sampler.SeeKey("a", 300);
  fake_now += std::chrono::seconds(15);
  for (int i = 0; i < 15; ++i) sampler.SeeKey("a", 300);
  EXPECT_EQ((FindingsOf(sampler).keys[{"a", 300}]), 3);
  fake_now += 2 * Sampler::kWindow;
  EXPECT_TRUE(FindingsOf(sampler).keys.empty());
}

TEST(Sampler, KeepsOnlyTheBiggestRecentReplies) {
  Sampler sampler(FakeNow);
  for (size_t i = 0; i < 1000; ++i) sampler.SeeBigReply("get", std::to_string(i), i * 7 % 1000);
  const Findings findings = FindingsOf(sampler);
  EXPECT_EQ(findings.big_replies.size(), 32);
  for (const auto& reply : findings.big_replies) EXPECT_GE(reply.bytes, 1000 - 32);
  fake_now += 2 * Sampler::kBigReplyMemory;
  EXPECT_TRUE(FindingsOf(sampler).big_replies.empty());
}

TEST(RequestStats, AQuantileLiesInTheBucketThatHoldsIt) {
  RequestStats traffic;
  EXPECT_EQ(Quantile(traffic, 0.5), 0);
  for (int i = 0; i < 100; ++i) traffic.Record(i < 98 ? 100 : 5000, false);
  EXPECT_NEAR(Quantile(traffic, 0.5), 96e-6, 32e-6);
  EXPECT_NEAR(Quantile(traffic, 0.99), 6144e-6, 2048e-6);
}

TEST(LogRateLimit, AFloodOfComplaintsHidesNeitherOthersNorEvents) {
  LogRateLimit limit;
  size_t complaints = 0;
  for (int i = 0; i < 500; ++i) {
    complaints += limit.Allow("client " + std::to_string(i) + " is slow", true) ? 1 : 0;
    EXPECT_TRUE(limit.Allow("epoch " + std::to_string(i), false));
  }
  EXPECT_EQ(complaints, LogRateLimit::kMaxAlike);
  EXPECT_TRUE(limit.Allow("a shard is down", true));
  const std::vector<std::string> summary = {"left out 480 more like this: client 499 is slow"};
  EXPECT_EQ(limit.EndPeriod(), summary);
  EXPECT_TRUE(limit.Allow("client 1 is slow", true));
}

TEST(DescriptorBudget, LowersTheLimitsOnlyWhenItMust) {
  const Config config = {.workers = 4};
  const Limits ample = FitLimits(config, 131072, 100);
  EXPECT_EQ(ample.clients, config.limits.clients);
  EXPECT_EQ(ample.private_links, config.limits.private_links);
  const Limits tight = FitLimits(config, 1024, 10);
  EXPECT_GT(tight.clients, 400);
  EXPECT_GT(tight.private_links, 100);
  EXPECT_LT(tight.clients + tight.private_links, 1024 - 4 * 10 * 2);
}

}  // namespace
}  // namespace keyway
