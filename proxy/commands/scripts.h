#pragma once

#include "proxy/commands/call.h"

namespace keyway {

// Remembers the script of an EVAL, and has that of an EVALSHA loaded where `slot` is. Does nothing
// for other commands. Returns false if the call must wait.
bool PrepareScript(const Call& call, Slot slot);

// Whether the call is an FCALL of one of Keyway's own functions.
bool CallsOwnFunction(const Call& call);
inline constexpr std::string_view kNoSuchFunction = "-ERR Function not found\r\n";

}  // namespace keyway
