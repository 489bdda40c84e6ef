#pragma once

#include "tools/keywayctl/cli/arguments.h"

namespace keyway {

// Leaves `command` null if it printed the help or the version. Throws UsageError.
void ParseCommandLine(int count, const char* const* words, Arguments& arguments);

}  // namespace keyway
