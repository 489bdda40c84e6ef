#pragma once

#include "proxy/commands/base/services.h"

namespace keyway {

// Closes each client that is subscribed to something that its user may no longer read. Returns
// false if the shards could not be asked.
Task<bool> CloseForbiddenSubscribers(Services& services);

}  // namespace keyway
