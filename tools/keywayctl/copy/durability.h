#pragma once

#include "common/net/loop.h"
#include "tools/keywayctl/copy/ends.h"

namespace keyway {

// Waits until every online replica has all that was written on this connection. Returns false if
// that takes longer than `patience`.
Task<bool> WaitForReplicas(Loop& loop, Connection& server, Milliseconds patience,
                           const StopRequest& stop);

// Likewise, but throws Error if it takes longer.
Task<> RequireReplicas(Loop& loop, Connection& server, Milliseconds patience,
                       const StopRequest& stop);

// A copy can outrun a replica, which the target then drops. So this also waits for the full sync of
// any that comes back, however long that takes.
Task<> RequireEvenDroppedReplicas(Loop& loop, Ends& ends, Milliseconds patience,
                                  const StopRequest& stop, Progress& progress);

// If the source keeps its keys on disk, waits until the target has its own there too.
Task<> WaitForDisk(Loop& loop, Ends& ends, const StopRequest& stop, Progress& progress);

}  // namespace keyway
