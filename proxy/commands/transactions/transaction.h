#pragma once

#include <string>

#include "proxy/commands/base/call.h"

namespace keyway {

// Takes a command between MULTI and EXEC.
Outcome Enqueue(const Call& call);

// The error reply of an EXEC that ran nothing.
std::string Discarded(std::string_view cause);

}  // namespace keyway
