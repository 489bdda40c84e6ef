#include <gtest/gtest.h>

#include <random>

#include "common/base/error.h"
#include "common/net/address.h"
#include "common/net/inbox.h"
#include "common/net/loop.h"
#include "common/net/outbox.h"

namespace keyway {
namespace {

constexpr uint32_t kSeed = 1;

// Sizes on both sides of every threshold in the buffers.
size_t AnySize(std::mt19937& random) { return random() % (size_t{1} << (random() % 20)); }

std::string Pattern(size_t offset, size_t size) {
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(offset++ % 251);
  return bytes;
}

TEST(BufferTest, InterleavedStreamsKeepTheirBytesThroughSharedBlocks) {
  struct Pipe {
    Inbox inbox;
    Outbox outbox;
    size_t read = 0;
    size_t written = 0;
  };
  std::mt19937 random(kSeed);
  std::vector<Pipe> pipes(3);
  for (int round = 0; round < 600; ++round) {
    Pipe& pipe = pipes[random() % pipes.size()];
    const std::span<char> space = pipe.inbox.Reserve();
    const size_t size = Pattern(pipe.read, AnySize(random)).copy(space.data(), space.size());
    pipe.inbox.Commit(size);
    pipe.read += size;
    const Frame input = pipe.inbox.frame();
    const Frame taken = input.Part(input.bytes.substr(0, AnySize(random)));
    pipe.outbox.Append(taken);
    pipe.inbox.Consume(taken.bytes.size());
    while (!pipe.outbox.empty() && random() % 3 != 0) {
      const std::string_view sent = pipe.outbox.front().bytes.substr(0, AnySize(random));
      ASSERT_TRUE(sent == Pattern(pipe.written, sent.size())) << "round " << round;
      pipe.written += sent.size();
      pipe.outbox.Consume(sent.size());
    }
    ASSERT_EQ(pipe.written + pipe.outbox.size() + pipe.inbox.size(), pipe.read);
  }
}

TEST(BufferTest, ThePoolLetsGoOfWhatItNoLongerNeeds) {
  Block::TrimPool();
  Block::TrimPool();
  const size_t before = Block::TotalBytes();
  std::vector<Block> burst;
  while (burst.size() < 10) burst.emplace_back(1 << 20);
  burst.clear();
  EXPECT_EQ(Block::TrimPool(), 0U);
  EXPECT_EQ(Block::TrimPool(), 10U << 20);
  EXPECT_EQ(Block::TotalBytes(), before);
}

TEST(BufferTest, AGrowingBlockKeepsItsBytesAndTakesALargeSpareOnlyOnceItIsLargeItself) {
  constexpr size_t kSpareBytes = 64 << 20;
  constexpr size_t kStep = 100 << 10;
  const char* const spare = Block(kSpareBytes).begin();
  for (const size_t likely_capacity : {size_t{0}, kSpareBytes}) {
    const std::string bytes = Pattern(0, 60 * kStep);
    Block block(kStep);
    for (size_t size = 0; size < bytes.size(); size += kStep) {
      if (block.capacity() < size + kStep)
        block.Grow({block.begin(), size}, kStep, likely_capacity);
      ASSERT_LE(block.capacity(), 128 * (size + kStep));
      bytes.copy(block.begin() + size, kStep, size);
    }
    EXPECT_TRUE(std::string_view(block.begin(), bytes.size()) == bytes);
    EXPECT_EQ(block.begin() == spare, likely_capacity == kSpareBytes);
  }
}

TEST(AddressTest, EveryFormReadsBack) {
  for (const char* text : {"host:1", "[::1]:6379", "unix:/tmp/a b", "rediss://host:6380",
                           "sentinel://a:1+[::1]:2/main", "sentinels://a:1/main"}) {
    EXPECT_EQ(Address::Parse(text).ToString(), text);
  }
  EXPECT_EQ(Address::Parse("REDIS://Host/0").ToString(), "host:6379");
}

TEST(AddressTest, APasswordIsTakenOutAndNeverShown) {
  Credentials credentials;
  EXPECT_EQ(Address::Parse("redis://me:p%40s@s@host", &credentials).ToString(), "host:6379");
  EXPECT_EQ(credentials, (Credentials{"me", "p@s@s"}));
  for (const char* bad : {"redis://me:secret@host", "me:secret@host:1", "ftp://:secret@host"}) {
    try {
      Address::Parse(bad);
      ADD_FAILURE() << bad;
    } catch (const UsageError& error) {
      EXPECT_EQ(std::string(error.what()).find("secret"), std::string::npos) << error.what();
    }
  }
}

TEST(AddressTest, MalformedAddressesAreRefused) {
  for (const char* bad : {"", "host", "host:", "host:0", "host:65536", ":1", "::1:6379", "[::1",
                          "a b:1", "unix:", "redis://host/3", "sentinel://a:1"}) {
    EXPECT_THROW(Address::Parse(bad), UsageError) << bad;
  }
}

Task<int> Count(Loop& loop, int& steps, int limit) {
  while (++steps < limit) co_await Sleep(loop, Milliseconds(1));
  if (limit == 1) throw Error("at once");
  co_return steps;
}

TEST(TaskTest, RunsAtOnceAndStopsWhenDestroyed) {
  Loop loop;
  int cancelled = 0;
  int finished = 0;
  EXPECT_TRUE(Count(loop, cancelled, 100).running());
  EXPECT_EQ(loop.Wait(Count(loop, finished, 5)), 5);
  EXPECT_EQ(cancelled, 1);
  int failed = 0;
  EXPECT_THROW(loop.Wait(Count(loop, failed, 1)), Error);
}

}  // namespace
}  // namespace keyway
