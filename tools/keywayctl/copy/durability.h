#pragma once

#include "common/net/loop.h"
#include "tools/keywayctl/copy/ends.h"

namespace keyway {

// Waits until every online replica has all that was written on this connection. Returns false if
// that takes longer than `patience`.
Task<bool> WaitForReplicas(Loop& loop, Connection& server, Milliseconds patience,
                           const StopRequest& stop);

// A copy can outrun a replica, which the target then drops. Waits until the target's replicas are
// back in step, or have not come back. Returns whether any was missing.
Task<bool> WaitForDroppedReplicas(Loop& loop, Ends& ends, const StopRequest& stop,
                                  Progress& progress);

// If the source keeps its keys on disk, waits until the target has its own there too.
Task<> WaitForDisk(Loop& loop, Ends& ends, const StopRequest& stop, Progress& progress);

}  // namespace keyway
