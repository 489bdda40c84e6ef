#pragma once

#include "proxy/commands/base/call.h"

namespace keyway {

// Remembers the script of an EVAL, and has that of an EVALSHA loaded where `slot` is. Returns
// false if the call must wait.
bool PrepareScript(const Call& call, Slot slot);

// The error reply for a script or function that must not run. Otherwise, and for other commands,
// "".
std::string CheckScript(const Call& call);

}  // namespace keyway
