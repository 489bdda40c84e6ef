#pragma once

#include <string_view>

#include "proxy/commands/base/call.h"

namespace keyway {

// Whether the call publishes on one of Keyway's own channels.
bool PublishesOnOwnChannel(const Call& call);
inline constexpr std::string_view kReservedChannel =
    "-ERR channels that start with __keyway are reserved for Keyway\r\n";

}  // namespace keyway
