// From the lowest bit up, a cursor holds the checksum's width, the checksum, and the progress. Some
// libraries keep cursors in a double, so the checksum takes the bits that remain exact there.

#include "proxy/commands/keyspace/scan_cursor.h"

#include <bit>
#include <utility>

namespace keyway {
namespace {

constexpr int kExactBits = 53;
constexpr int kCursorBits = 63;
constexpr int kWidthBits = 4;
constexpr int kLeastChecksumBits = 16;
constexpr int kBitsPerWidth = 2;
// It has no progress, and unlike 0 does not end the scan.
constexpr uint64_t kNewPass = 1;

uint64_t LowBits(uint64_t number, int bits) { return number & ((uint64_t{1} << bits) - 1); }

uint64_t TakeBits(uint64_t& number, int bits) {
  return LowBits(std::exchange(number, number >> bits), bits);
}

int ChecksumBits(uint64_t width) {
  return kLeastChecksumBits + kBitsPerWidth * static_cast<int>(width);
}

}  // namespace

std::vector<ShardId> ScanStops(const Topology& topology) {
  std::vector<ShardId> stops;
  ShardSet listed;
  const auto list = [&](ShardId shard) {
    if (listed[shard]) return;
    listed[shard] = true;
    if (topology.Find(shard) != nullptr) stops.push_back(shard);
  };
  for (Slot slot = 0; slot < kSlotCount; ++slot) list(topology.slots.OwnerOf(slot));
  listed.reset();
  for (const auto& [slot, target] : topology.imports) list(target);
  return stops;
}

ScanCursor::ScanCursor(uint64_t number, uint64_t ownership, size_t stops)
    : ownership_(ownership), stops_(stops) {
  checksum_bits_ = ChecksumBits(TakeBits(number, kWidthBits));
  checksum_ = TakeBits(number, checksum_bits_);
  if (number == 0) checksum_ = Checksum(checksum_bits_);
  again_ = TakeBits(number, 1) != 0;
  stop_ = number % stops;
  position_ = number / stops;
}

// A sum, so that it misses no change of a count of less than its range.
uint64_t ScanCursor::Checksum(int bits) const {
  return LowBits(ownership_ + (position_ != 0 ? server_ : 0), bits);
}

void ScanCursor::Advance(uint64_t position, uint64_t server) {
  server_ = server;
  again_ |= checksum_ != Checksum(checksum_bits_);
  position_ = position;
  if (position == 0) ++stop_;
}

std::optional<uint64_t> ScanCursor::Encode(uint64_t ownership) const {
  if (ends_pass()) return again_ || ownership != ownership_ ? kNewPass : 0;
  constexpr uint64_t kPlaces = uint64_t{1} << (kCursorBits - kWidthBits - kLeastChecksumBits - 1);
  if (position_ >= kPlaces / stops_) return std::nullopt;
  const uint64_t progress = (position_ * stops_ + stop_) << 1 | (again_ ? 1 : 0);
  const int spare_bits =
      kExactBits - kWidthBits - kLeastChecksumBits - static_cast<int>(std::bit_width(progress));
  const int width = std::clamp(spare_bits / kBitsPerWidth, 0, (1 << kWidthBits) - 1);
  const int bits = ChecksumBits(width);
  return (progress << bits | Checksum(bits)) << kWidthBits | width;
}

}  // namespace keyway
