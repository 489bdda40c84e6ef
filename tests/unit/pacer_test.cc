#include "proxy/base/pacer.h"

#include <gtest/gtest.h>

namespace keyway {
namespace {

constexpr int kSettlingSamples = 1000;
constexpr int kLink = 7;

// Clients that take turns, one every `gap` microseconds, at sending `depth` requests.
uint32_t PeriodForClients(uint32_t clients, uint32_t gap, uint32_t depth = 1, size_t bytes = 0,
                          size_t shards = 3) {
  Pacer pacer;
  for (uint32_t i = 0; i < kSettlingSamples; ++i) {
    pacer.OnClientInput(i * gap, {clients * gap, depth, bytes}, shards);
  }
  return pacer.CurrentPace().period;
}

Pacer AfterQueueing(int requests, uint32_t micros) {
  Pacer pacer;
  for (int i = 0; i < requests; ++i) pacer.OnRequest(1);
  for (int i = 0; i < kSettlingSamples; ++i) pacer.OnShardInput(micros);
  pacer.OnLinkWritten(kLink);
  return pacer;
}

TEST(PacerTest, FewClientsOrLightTrafficAreNeverHeldUp) {
  EXPECT_EQ(PeriodForClients(1, 30), 0U);
  EXPECT_EQ(PeriodForClients(10, 30, 16), 0U);
  EXPECT_EQ(PeriodForClients(10, 30, 100), 0U);
  EXPECT_EQ(PeriodForClients(1000, 50), 0U);
  EXPECT_EQ(AfterQueueing(15, 3000).CurrentPace().period, 0U);
  EXPECT_EQ(AfterQueueing(1000, 0).CurrentPace().period, 0U);
}

TEST(PacerTest, ThePauseIsABoundedShareOfTheTimeThatClientsWaitAnyway) {
  EXPECT_EQ(PeriodForClients(20, 80, 8), 400U);
  EXPECT_EQ(PeriodForClients(500, 15), 120U);
  EXPECT_EQ(PeriodForClients(500, 100, 8), 500U);
  EXPECT_EQ(AfterQueueing(16, 600).CurrentPace().period, 450U);
  EXPECT_EQ(AfterQueueing(16, 5'000'000).CurrentPace().period, 1000U);
}

TEST(PacerTest, InputsAreGatheredOnlyIfOneMakesSmallWrites) {
  EXPECT_EQ(PeriodForClients(20, 80, 100), 0U);
  EXPECT_EQ(PeriodForClients(20, 80, 100, 0, 64), 400U);
}

TEST(PacerTest, AWideRequestCountsAsSeveral) {
  EXPECT_EQ(PeriodForClients(20, 80, 1, 100), 0U);
  EXPECT_EQ(PeriodForClients(20, 80, 1, 2000), 400U);
}

TEST(PacerTest, APauseDoesNotOutlastAShortBacklog) {
  Pacer pacer = AfterQueueing(100, 600);
  EXPECT_EQ(pacer.CurrentPace().watched, kLink);
  pacer.OnLinkIdle(kLink + 1);
  EXPECT_EQ(pacer.CurrentPace().watched, kLink);
  pacer.OnLinkIdle(kLink);
  EXPECT_EQ(pacer.CurrentPace().period, 0U);
  EXPECT_EQ(AfterQueueing(1000, 600).CurrentPace().watched, Pacer::kNoLink);
}

TEST(PacerTest, ThePartsOfOneRequestMakeNoLongBacklog) {
  Pacer pacer = AfterQueueing(1000, 600);
  pacer.OnSplit(900);
  EXPECT_EQ(pacer.CurrentPace().watched, kLink);
  pacer.OnMerged(900);
  EXPECT_EQ(pacer.CurrentPace().watched, Pacer::kNoLink);
}

TEST(PacerTest, ALargeValueShortensThePauses) {
  Pacer pacer = AfterQueueing(100, 600);
  pacer.OnReply(64 << 10);
  EXPECT_EQ(pacer.CurrentPace().period, 250U);
}

}  // namespace
}  // namespace keyway
