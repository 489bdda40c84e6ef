#include "proxy/base/pacer.h"

#include <gtest/gtest.h>

namespace keyway {
namespace {

constexpr int kSettlingSamples = 1000;

// Clients that take turns, one every `gap` microseconds.
Pacer AfterClients(uint32_t clients, uint32_t gap) {
  Pacer pacer;
  for (uint32_t i = 0; i < kSettlingSamples; ++i) pacer.OnClientInput(i * gap, clients * gap);
  return pacer;
}

Pacer AfterQueueing(int requests, uint32_t micros) {
  Pacer pacer;
  for (int i = 0; i < requests; ++i) pacer.OnRequest(1);
  for (int i = 0; i < kSettlingSamples; ++i) pacer.OnShardInput(micros);
  return pacer;
}

TEST(PacerTest, FewOrSlowClientsAreNeverHeldUp) {
  EXPECT_EQ(AfterClients(1, 30).Period(), 0U);
  EXPECT_EQ(AfterClients(20, 30).Period(), 0U);
  EXPECT_EQ(AfterClients(1000, 100).Period(), 0U);
  EXPECT_EQ(AfterQueueing(15, 3000).Period(), 0U);
  EXPECT_EQ(AfterQueueing(1000, 0).Period(), 0U);
}

TEST(PacerTest, ThePauseIsABoundedShareOfTheTimeThatClientsWaitAnyway) {
  EXPECT_EQ(AfterClients(50, 15).Period(), 150U);
  EXPECT_EQ(AfterClients(500, 15).Period(), 250U);
  EXPECT_EQ(AfterQueueing(16, 600).Period(), 300U);
  EXPECT_EQ(AfterQueueing(16, 5'000'000).Period(), 1000U);
}

TEST(PacerTest, ALargeValueEndsThePauses) {
  Pacer pacer = AfterQueueing(100, 600);
  pacer.OnReply(64 << 10);
  EXPECT_EQ(pacer.Period(), 0U);
}

}  // namespace
}  // namespace keyway
