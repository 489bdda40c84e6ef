#pragma once

#include <string>
#include <string_view>

#include "proxy/commands/base/call.h"

namespace keyway {

inline constexpr std::string_view kInvalidClientName =
    "-ERR Client names cannot contain spaces, newlines or special characters.\r\n";
bool IsValidClientName(std::string_view name);

// The error reply for selecting this database, or "" if it exists.
std::string CheckDatabase(const Topology& topology, std::string_view text);
void SelectDatabase(const Call& call, int database);

}  // namespace keyway
