#include "proxy/pubsub/bus.h"

#include <gtest/gtest.h>

#include <array>
#include <map>
#include <random>

namespace keyway {
namespace {

// Each publisher's messages, which start with its letter.
using Streams = std::map<char, std::vector<std::string>>;

// What one node has yet to send. It keeps each publisher's order, and interleaves them its own way.
class Node {
 public:
  Node(ShardId id, Streams streams) : id_(id), streams_(std::move(streams)) {}

  bool SendOne(Bus& bus, std::minstd_rand& random) {
    if (streams_.empty()) return false;
    const auto stream = std::next(streams_.begin(), static_cast<int>(random() % streams_.size()));
    bus.OnMessage(id_, stream->second.front());
    stream->second.erase(stream->second.begin());
    if (stream->second.empty()) streams_.erase(stream);
    return true;
  }

 private:
  ShardId id_;
  Streams streams_;
};

Bus Paired(std::function<void(std::string_view)> deliver) {
  Bus bus(std::move(deliver));
  bus.SetStandby(0);
  bus.HandOver();
  bus.SetStandby(1);
  return bus;
}

TEST(Bus, AHandOverAtAnyMomentLosesAndDoublesNothing) {
  for (unsigned seed = 1; seed <= 500; ++seed) {
    std::minstd_rand random(seed);
    Streams published;
    for (int i = 0; i < 60; ++i) {
      const char publisher = "abc"[random() % 3];
      published[publisher].push_back(publisher + std::to_string(i));
    }
    Streams delivered;
    Bus bus = Paired([&](std::string_view text) { delivered[text[0]].emplace_back(text); });
    std::array nodes = {Node(0, published), Node(1, published)};
    for (auto steps = random() % 120; steps > 0; --steps) nodes[random() % 2].SendOne(bus, random);
    bus.HandOver();
    while (nodes[1].SendOne(bus, random)) nodes[0].SendOne(bus, random);
    ASSERT_EQ(delivered, published) << "seed " << seed;
  }
}

TEST(Bus, EqualMessagesAreCountedAndOldStraysForgotten) {
  int delivered = 0;
  Bus bus = Paired([&](std::string_view /*text*/) { ++delivered; });
  bus.OnMessage(0, "same");  // from before the standby had subscribed
  bus.OnMessage(1, "from before the lead had subscribed");
  for (int round = 0; round < 2; ++round) {
    bus.EndRound();
    bus.OnMessage(0, "same");
    bus.OnMessage(1, "same");
  }
  EXPECT_TRUE(bus.is_idle());
  bus.OnMessage(0, "same");
  for (int i = 0; i < 3; ++i) bus.OnMessage(1, "same");
  bus.HandOver();
  EXPECT_EQ(delivered, 6);
}

}  // namespace
}  // namespace keyway
