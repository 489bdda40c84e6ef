#pragma once

#include <string_view>

#include "proxy/commands/base/call.h"

namespace keyway {

inline bool IsPublish(const Command& command) { return command.name.ends_with("publish"); }

// Whether a message sent on this link now could be seen before the client's earlier commands have
// run. It must then wait.
bool CouldOvertake(const Call& call, const Link& link);

inline bool IsReservedChannel(std::string_view channel) {
  return channel.starts_with(kReservedPrefix);
}
inline constexpr std::string_view kReservedChannel =
    "-ERR channels that start with __keyway are reserved for Keyway\r\n";

}  // namespace keyway
