#pragma once

#include <string>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/topology/map_tracker.h"

namespace keyway {

// Clients wait during a hold, and while a pin is pending. These end the wait if the admin has died
// or stalled. A wrong guess costs the admin its attempt, and no data.

// `source` is the process `run_id`, on which the newest map's mover has held slots for `age`.
Task<> RescueHold(Connection& source, std::string run_id, MapTracker& tracker, Milliseconds age);

// The newest map has a pending pin. If no admin is at work, the tracker will have it taken back.
Task<> RescuePin(Connection& decider, MapTracker& tracker);

}  // namespace keyway
