#include "common/slots/slot.h"

#include <array>
#include <vector>

namespace keyway {
namespace {

constexpr uint16_t kPolynomial = 0x1021;
constexpr size_t kStride = 8;

// kTables[n][b] is the checksum of byte b followed by n zero bytes. A CRC is linear, so the
// checksum of several bytes is the exclusive or of independent look-ups.
constexpr auto kTables = [] {
  std::array<std::array<uint16_t, 256>, kStride> tables{};
  for (unsigned byte = 0; byte < 256; ++byte) {
    auto crc = static_cast<uint16_t>(byte << 8);
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) {
        crc = static_cast<uint16_t>((crc << 1) ^ ((crc & 0x8000) != 0 ? kPolynomial : 0));
      }
      table[byte] = crc;
    }
  }
  return tables;
}();

}  // namespace

uint16_t Crc16(std::string_view bytes) {
  const auto* next = reinterpret_cast<const uint8_t*>(bytes.data());
  size_t left = bytes.size();
  uint16_t crc = 0;
  for (; left >= kStride; left -= kStride, next += kStride) {
    crc = kTables[7][next[0] ^ (crc >> 8)] ^ kTables[6][next[1] ^ (crc & 0xff)] ^
          kTables[5][next[2]] ^ kTables[4][next[3]] ^ kTables[3][next[4]] ^ kTables[2][next[5]] ^
          kTables[1][next[6]] ^ kTables[0][next[7]];
  }
  for (; left > 0; --left, ++next) {
    crc = static_cast<uint16_t>(crc << 8) ^ kTables[0][*next ^ (crc >> 8)];
  }
  return crc;
}

std::string TagFor(Slot slot) {
  static const std::vector<uint32_t> kNumbers = [] {
    std::vector<uint32_t> numbers(kSlotCount);
    for (uint32_t number = 1, found = 0; found < kSlotCount; ++number) {
      uint32_t& first = numbers[HashSlot(std::to_string(number))];
      if (first != 0) continue;
      first = number;
      ++found;
    }
    return numbers;
  }();
  return '{' + std::to_string(kNumbers[slot]) + '}';
}

}  // namespace keyway
