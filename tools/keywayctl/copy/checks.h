#pragma once

#include <cstdint>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/slots/pins.h"
#include "common/slots/slot_set.h"
#include "tools/keywayctl/base/state.h"

// What must be true before a move changes anything. Each check throws an Error that names the
// cause, leaves no trace on the servers, and leaves its connections in database 0.
namespace keyway {

// The target is a writable primary and no cluster node, reads the source's payloads, and has every
// database that the source uses.
Task<> CheckTarget(Connection& source, Connection& target);

// The target holds no key of `slots`. Scans all of it.
Task<> CheckNoKeys(Connection& target, SlotSet slots, Pins pins);

// The memory that the keys of `slots` take on the source, from a sample.
Task<uint64_t> EstimateBytes(Connection& source, SlotSet slots, Pins pins);

// The target keeps a quarter of its maxmemory free after taking `bytes` more. Skip this check to
// override it.
Task<> CheckRoom(Connection& target, uint64_t bytes);
void CheckRoom(const ShardState& target, uint64_t bytes);

// No client has lately written to the source around the proxies, where no hold would stop it.
Task<> CheckNoDirectWriters(Connection& source);

}  // namespace keyway
