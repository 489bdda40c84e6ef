// From the lowest bit up, a cursor holds the shard's id plus one, what to repeat, the low bits of
// the ownership version, and the position. So it stays exact in a double for all but huge shards.

#include "proxy/commands/keyspace/scan_cursor.h"

#include <utility>

namespace keyway {
namespace {

constexpr int kShardBits = 10;
constexpr int kRepeatBits = 2;
constexpr int kCursorBits = 63;
static_assert(kMaxShards < 1 << kShardBits);

// A cluster node's own cursor may spend 14 bits on the slot.
int OwnershipBits(const Topology& topology) { return topology.cluster ? 14 : 16; }

uint64_t LowBits(uint64_t number, int bits) { return number & ((uint64_t{1} << bits) - 1); }

uint64_t TakeBits(uint64_t& number, int bits) {
  return LowBits(std::exchange(number, number >> bits), bits);
}

}  // namespace

ScanCursor::ScanCursor(uint64_t number, const Topology& topology) : ownership_(topology.ownership) {
  if (number == 0) return;
  shard_ = std::max<ShardId>(TakeBits(number, kShardBits), 1) - 1;
  repeat_ = std::min(static_cast<Repeat>(TakeBits(number, kRepeatBits)), Repeat::kAllShards);
  const int bits = OwnershipBits(topology);
  ownership_ -= std::min(ownership_, LowBits(ownership_ - TakeBits(number, bits), bits));
  position_ = number;
}

const Shard* ScanCursor::Follow(const Topology& topology) {
  for (const Shard& shard : topology.shards) {
    if (shard.gained_at <= ownership_) continue;
    if (shard.id < shard_) repeat_ = Repeat::kAllShards;
    if (shard.id == shard_ && position_ != 0) repeat_ = std::max(repeat_, Repeat::kThisShard);
  }
  ownership_ = topology.ownership;
  auto next = std::ranges::lower_bound(topology.shards, shard_, {}, &Shard::id);
  if (next == topology.shards.end() && repeat_ == Repeat::kAllShards) {
    next = topology.shards.begin();
    repeat_ = Repeat::kNothing;
  }
  if (next == topology.shards.end()) return nullptr;
  if (next->id != shard_) position_ = 0;
  shard_ = next->id;
  return &*next;
}

void ScanCursor::Advance(uint64_t position) {
  position_ = position;
  if (position != 0) return;
  if (repeat_ == Repeat::kThisShard) {
    repeat_ = Repeat::kNothing;
  } else {
    ++shard_;
  }
}

std::optional<int64_t> ScanCursor::Encode(const Topology& topology) const {
  const int bits = OwnershipBits(topology);
  if (position_ >> (kCursorBits - bits - kRepeatBits - kShardBits) != 0) return std::nullopt;
  uint64_t number = position_ << bits | LowBits(ownership_, bits);
  number = number << kRepeatBits | static_cast<uint64_t>(repeat_);
  return number << kShardBits | (shard_ + uint64_t{1});
}

}  // namespace keyway
