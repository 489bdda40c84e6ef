#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// Explains why `name` is not among the `known` keys, and what to write instead.
std::string ExplainUnknownKey(std::string_view name, const std::vector<std::string>& known);

}  // namespace keyway
