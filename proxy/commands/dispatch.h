#pragma once

#include "proxy/commands/base/services.h"

namespace keyway {

// Looks a request's command up, checks that the client may run it now, and runs it by its way.
Outcome Dispatch(Services& services, Session& session, Args args, const Frame& wire);

}  // namespace keyway
