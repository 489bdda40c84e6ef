#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace keyway {

using Slot = uint16_t;
inline constexpr int kSlotCount = 16384;

// CRC16/XMODEM.
uint16_t Crc16(std::string_view bytes);

// The part of a key that is hashed: what its first pair of braces holds, or else all of it.
inline std::string_view HashedPart(std::string_view key) {
  const size_t open = key.find('{');
  if (open == std::string_view::npos) return key;
  const size_t close = key.find('}', open + 1);
  if (close == std::string_view::npos || close == open + 1) return key;
  return key.substr(open + 1, close - open - 1);
}

// The slot that Redis Cluster gives this key. Pins::SlotOf also obeys pins.
inline Slot HashSlot(std::string_view key) { return Crc16(HashedPart(key)) % kSlotCount; }

// A hash tag, with its braces, that puts a key in `slot`.
std::string TagFor(Slot slot);

}  // namespace keyway
