#pragma once

#include <cstdint>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/slots/pins.h"
#include "common/slots/slot_set.h"
#include "tools/keywayctl/base/move_options.h"
#include "tools/keywayctl/base/state.h"

// What must be true before a move changes anything. Each check throws an Error that names the
// cause, and leaves no trace on the servers. It may leave its connections in any database.

namespace keyway {

// The target takes writes, reads the source's payloads, and has every database that the source
// uses.
Task<> CheckTarget(Connection& source, Connection& target);

// The target holds no key of `slots`. Scans all of it.
Task<> CheckNoKeys(Connection& target, SlotSet slots, Pins pins, const StopRequest& stop);

// The target keeps a quarter of its maxmemory free after taking `bytes` more.
void CheckRoom(const ShardState& target, int64_t bytes);

// No client has lately written to the source around the proxies, where no hold would stop it.
Task<> CheckNoDirectWriters(Connection& source);

}  // namespace keyway
