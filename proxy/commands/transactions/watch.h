#pragma once

#include <string>

#include "proxy/commands/base/call.h"

namespace keyway {

// Sends a transaction's block on the link that watches the session's keys, and ends the watch.
// Returns the block's replies, or only a nil if the watch cannot be trusted.
Task<std::string> ExecWatched(const Call& exec, std::string block, uint32_t replies);

}  // namespace keyway
