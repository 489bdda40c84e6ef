#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

constexpr char ToLower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c | 0x20) : c; }
std::string ToLower(std::string_view text);
std::string ToUpper(std::string_view text);

// Whether `text` is the lower-case `word`, in any ASCII letter case.
constexpr bool IsWord(std::string_view text, std::string_view word) {
  if (text.size() != word.size()) return false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (ToLower(text[i]) != word[i]) return false;
  }
  return true;
}

// The number that is the whole of `text`.
template <typename Number = int64_t>
std::optional<Number> ParseNumber(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// As strict as Redis: no plus sign, no leading zero, no "-0".
std::optional<int64_t> ParseRedisInteger(std::string_view text);

// The non-empty pieces between separators. They point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);

// Without the `blanks` at either end.
std::string_view Trim(std::string_view text, std::string_view blanks = " \t\r\n");

// A user's bytes made safe for one line of a log, an error or a terminal: anything but printable
// ASCII becomes \xHH, and what lies past `max_bytes` becomes "...".
std::string Printable(std::string_view bytes, size_t max_bytes = 128);

std::string ToHex(std::string_view bytes);
std::string Sha1Hex(std::string_view bytes);
std::string RandomHex(size_t bytes);

}  // namespace keyway
