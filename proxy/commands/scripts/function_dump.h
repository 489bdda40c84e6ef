#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace keyway {

// Whether a library, given by its source, takes or may take a name that is reserved for Keyway.
bool IsReservedLibrary(std::string_view code);

// A FUNCTION DUMP payload less those libraries. Returns nothing if it is damaged, or is laid out in
// a way that is not known here.
std::optional<std::string> WithoutReservedLibraries(std::string_view payload);

}  // namespace keyway
