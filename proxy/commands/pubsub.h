#pragma once

#include <string_view>

#include "proxy/commands/call.h"

namespace keyway {

// Whether the call publishes on one of Keyway's own channels.
bool PublishesOnOwnChannel(const Call& call);
inline constexpr std::string_view kReservedChannel =
    "-ERR channels that start with __keyway are reserved for Keyway\r\n";

// Closes each client that is subscribed to something that its user may no longer read. Returns
// false if the shards could not be asked.
Task<bool> CloseForbiddenSubscribers(Services& services);

}  // namespace keyway
