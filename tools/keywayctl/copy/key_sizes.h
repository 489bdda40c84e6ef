#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"

namespace keyway {

// The bytes that each key takes, or 0 for one that has gone. Leaves `server` in that database.
Task<std::vector<int64_t>> WeighKeys(Connection& server, int database,
                                     std::span<const std::string> keys);

}  // namespace keyway
