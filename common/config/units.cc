#include "common/config/units.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "common/base/text.h"

namespace keyway {
namespace {

struct Unit {
  uint64_t size;
  std::string_view name;
  std::string_view spellings;
};

constexpr std::array kDurationUnits = {
    Unit{1, "ms", "ms msec millisecond milliseconds"},
    Unit{1000, "s", "s sec secs second seconds"},
    Unit{60'000, "m", "m min mins minute minutes"},
    Unit{3'600'000, "h", "h hour hours"},
    Unit{86'400'000, "d", "d day days"},
};
constexpr std::array kSizeUnits = {
    Unit{1, "B", "b byte bytes"},          Unit{1ULL << 10, "KB", "k kb ki kib"},
    Unit{1ULL << 20, "MB", "m mb mi mib"}, Unit{1ULL << 30, "GB", "g gb gi gib"},
    Unit{1ULL << 40, "TB", "t tb ti tib"},
};
constexpr double kLargestExactDouble = 1ULL << 53;

std::optional<uint64_t> ParseQuantity(std::string_view text, std::span<const Unit> units) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::optional<double> number = ParseNumber<double>(text.substr(0, digits));
  text.remove_prefix(digits);
  const std::string spelling = ToLower(text.substr(text.starts_with(' ') ? 1 : 0));
  for (const Unit& unit : units) {
    if (!number || std::ranges::count(Split(unit.spellings, ' '), spelling) == 0) continue;
    const double value = std::ceil(*number * static_cast<double>(unit.size) - 1e-6);
    if (value <= kLargestExactDouble) return static_cast<uint64_t>(std::max(value, 0.0));
  }
  return std::nullopt;
}

std::string Spell(uint64_t value, std::span<const Unit> units) {
  if (value == 0) return "0";
  const auto divides = [&](const Unit& unit) { return value % unit.size == 0; };
  const Unit& unit = *std::find_if(units.rbegin(), units.rend(), divides);
  return std::to_string(value / unit.size) + std::string(unit.name);
}

}  // namespace

std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text) {
  const std::optional<uint64_t> count = text == "0" ? 0 : ParseQuantity(text, kDurationUnits);
  if (!count) return std::nullopt;
  return std::chrono::milliseconds(*count);
}

std::optional<uint64_t> ParseSize(std::string_view text) {
  const std::optional<uint64_t> bytes = ParseNumber<uint64_t>(text);
  return bytes ? bytes : ParseQuantity(text, kSizeUnits);
}

std::string SpellDuration(std::chrono::milliseconds duration) {
  return Spell(duration.count(), kDurationUnits);
}

std::string SpellSize(uint64_t bytes) { return Spell(bytes, kSizeUnits); }

}  // namespace keyway
