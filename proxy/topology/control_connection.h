#pragma once

#include <string>

#include "common/net/loop.h"
#include "common/topology/link_name.h"

namespace keyway {

// What a follower's connection to a server has in common between the two kinds of backend.

// How soon a server that failed is visited again.
inline constexpr Milliseconds kRetryPeriod{200};
// After this much silence from a server, decisions about the others stop waiting for it.
inline constexpr Milliseconds kPatience{1000};

// It is named like a link, so that keywayctl sees a proxy's epoch even while the proxy is idle.
inline std::string ControlName(uint64_t epoch) {
  return LinkName{epoch, ProcessName(), 0}.ToString();
}

}  // namespace keyway
