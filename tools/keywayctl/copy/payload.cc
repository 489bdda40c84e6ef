#include "tools/keywayctl/copy/payload.h"

#include <array>

#include "common/base/error.h"

namespace keyway {
namespace {

// A payload is an RDB type, the value, the format's version and a checksum.
constexpr char kStringType = 0;
constexpr char kFourByteLength = '\x80';
constexpr size_t kVersionBytes = 2;
constexpr size_t kChecksumBytes = 8;

// CRC-64/Jones, reflected. Table N is for a byte that N more bytes follow.
constexpr auto kCrcTables = [] {
  constexpr uint64_t kPolynomial = 0x95ac9329ac4bc9b5;
  std::array<std::array<uint64_t, 256>, 8> tables{};
  for (size_t byte = 0; byte < 256; ++byte) {
    uint64_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? kPolynomial : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

uint64_t Crc64(std::string_view bytes) {
  uint64_t crc = 0;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t next = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) {
      next ^= kCrcTables[7 - i][static_cast<uint8_t>((crc >> (8 * i)) ^ bytes[i])];
    }
    crc = next;
  }
  for (const char byte : bytes) crc = (crc >> 8) ^ kCrcTables[0][static_cast<uint8_t>(crc ^ byte)];
  return crc;
}

void AppendLittleEndian(std::string& out, uint64_t number, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) out += static_cast<char>(number >> (8 * i));
}

}  // namespace

void AppendStringPayload(std::string& out, std::string_view value, uint16_t version) {
  const size_t start = out.size();
  out += kStringType;
  out += kFourByteLength;
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(value.size() >> shift);
  out += value;
  AppendLittleEndian(out, version, kVersionBytes);
  AppendLittleEndian(out, Crc64(std::string_view(out).substr(start)), kChecksumBytes);
}

uint16_t PayloadVersion(std::string_view payload) {
  if (payload.size() < kVersionBytes + kChecksumBytes) throw Error("a payload is cut short");
  const std::string_view version = payload.substr(payload.size() - kVersionBytes - kChecksumBytes);
  return static_cast<uint8_t>(version[0]) | static_cast<uint8_t>(version[1]) << 8;
}

// From 21 on, Redis and Valkey number their types differently.
bool IsPlainPayload(std::string_view payload) {
  constexpr uint8_t kFirstStream = 15;
  constexpr uint8_t kSecondStream = 19;
  constexpr uint8_t kLastShared = 20;
  const auto type = static_cast<uint8_t>(payload[0]);
  return type <= kLastShared && type != kFirstStream && type != kSecondStream;
}

}  // namespace keyway
