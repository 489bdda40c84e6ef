#pragma once

#include "common/async/task.h"
#include "common/config/config.h"
#include "common/net/connection.h"

namespace keyway {

// Has Sentinel promote a replica of the shard at `address`, and returns the new primary. `primary`
// is null if the old one does not answer. Otherwise no write that it has acknowledged is lost.
Task<Address> FailOver(Loop& loop, const Config& config, Address address, Connection* primary);

}  // namespace keyway
