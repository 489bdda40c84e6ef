#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// The words of a line as typed into telnet, with Redis's rules for quotes and escapes. Returns
// nothing if the quotes do not balance.
std::optional<std::vector<std::string>> SplitInlineRequest(std::string_view line);

}  // namespace keyway
