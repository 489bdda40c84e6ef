// A payload is a row of libraries, each an opcode and the source as an RDB string, and then the RDB
// version in two bytes and a checksum in eight.

#include "proxy/commands/scripts/function_dump.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/resp/inline_request.h"
#include "common/topology/topology.h"

namespace keyway {
namespace {

constexpr uint8_t kLibraryOpcode = 245;
constexpr uint8_t kCompressedString = 0xc3;
constexpr size_t kVersionBytes = 2;
constexpr size_t kChecksumBytes = 8;

// CRC-64/REDIS, the least significant byte first.
std::string Checksum(std::string_view bytes) {
  constexpr uint64_t kReflectedPolynomial = 0x95ac9329ac4bc9b5;
  uint64_t crc = 0;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * kReflectedPolynomial);
  }
  std::string checksum;
  for (; checksum.size() < kChecksumBytes; crc >>= 8) checksum += static_cast<char>(crc);
  return checksum;
}

void Expect(bool holds) {
  if (!holds) throw Error("malformed payload");
}

std::string_view TakeBytes(std::string_view& input, size_t count) {
  Expect(count <= input.size());
  input.remove_prefix(count);
  return {input.data() - count, count};
}

// The most significant byte first.
size_t TakeNumber(std::string_view& input, size_t bytes = 1) {
  size_t number = 0;
  for (const char byte : TakeBytes(input, bytes)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

size_t TakeLength(std::string_view& input) {
  const size_t first = TakeNumber(input);
  if (first < 0x40) return first;
  if (first < 0x80) return (first & 0x3f) << 8 | TakeNumber(input);
  Expect(first == 0x80);
  return TakeNumber(input, 4);
}

// LZF: runs of literal bytes, and references to what has been put out already.
std::string Decompress(std::string_view input, size_t size) {
  std::string output;
  while (!input.empty() && output.size() < size) {
    const size_t control = TakeNumber(input);
    size_t length = control >> 5;
    if (length == 0) {
      output += TakeBytes(input, control + 1);
      continue;
    }
    if (length == 7) length += TakeNumber(input);
    const size_t distance = ((control & 0x1f) << 8 | TakeNumber(input)) + 1;
    Expect(distance <= output.size());
    for (length += 2; length > 0; --length) output += output[output.size() - distance];
  }
  Expect(input.empty() && output.size() == size);
  return output;
}

std::string TakeString(std::string_view& input) {
  constexpr size_t kMaxLibraryBytes = 64 << 20;
  if (!input.starts_with(static_cast<char>(kCompressedString))) {
    return std::string(TakeBytes(input, TakeLength(input)));
  }
  input.remove_prefix(1);
  const size_t compressed_size = TakeLength(input);
  const size_t size = TakeLength(input);
  Expect(size <= kMaxLibraryBytes);
  return Decompress(TakeBytes(input, compressed_size), size);
}

}  // namespace

// The first line, which names the library, may hide the name in escapes.
bool IsReservedLibrary(std::string_view code) {
  const auto mentions_prefix = [](std::string_view text) {
    return ToLower(text).find(kReservedPrefix) != std::string::npos;
  };
  const auto words = SplitInlineRequest(code.substr(0, code.find('\n')));
  return mentions_prefix(code) || (words && std::ranges::any_of(*words, mentions_prefix));
}

std::optional<std::string> WithoutReservedLibraries(std::string_view payload) {
  if (payload.size() < kVersionBytes + kChecksumBytes) return std::nullopt;
  std::string_view rest = payload.substr(0, payload.size() - kChecksumBytes);
  if (!payload.ends_with(Checksum(rest))) return std::nullopt;
  std::string kept;
  try {
    while (rest.size() > kVersionBytes) {
      const char* start = rest.data();
      Expect(TakeNumber(rest) == kLibraryOpcode);
      if (!IsReservedLibrary(TakeString(rest))) kept.append(start, rest.data());
    }
    kept += TakeBytes(rest, kVersionBytes);
  } catch (const Error&) {
    return std::nullopt;
  }
  return kept + Checksum(kept);
}

}  // namespace keyway
