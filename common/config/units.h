#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace keyway {

// Reads "250ms", "1.5s", "5m", "2h" or "0". Any other bare number is refused, since Redis would
// mean seconds by it and twemproxy milliseconds.
std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text);
// Reads "4096", "64KB", "1.5 GiB" and the like. Every unit is a power of 1024.
std::optional<uint64_t> ParseSize(std::string_view text);

// Exact, in the largest unit that divides the value.
std::string SpellDuration(std::chrono::milliseconds duration);
std::string SpellSize(uint64_t bytes);

}  // namespace keyway
