#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace keyway {

using InfoFields = std::vector<std::pair<std::string, std::string>>;

// One section of several servers' INFO texts, as one server that held all their data would give it.
InfoFields MergeInfoSection(const std::vector<std::string>& texts, std::string_view title);

}  // namespace keyway
