#pragma once

#include <cstdint>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "tools/keywayctl/copy/key_scanner.h"

namespace keyway {

// Makes these keys on the target what they are on the source: of any type and size, with their
// expiry, replacing what was there. Each appears whole or not at all. Nobody may write to them
// meanwhile. Both connections speak RESP2, are used by nothing else until it ends, and are left in
// the batch's database. Returns the bytes sent.
Task<uint64_t> TransferKeys(Connection& source, Connection& target, KeyBatch batch);

}  // namespace keyway
