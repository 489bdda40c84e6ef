#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

#include "common/async/future.h"
#include "common/net/address.h"
#include "common/net/loop.h"

namespace keyway {

// The socket addresses of a TCP address. Names are looked up off the loop, and never cached.
// Throws Error.
Future<std::vector<sockaddr_storage>> Resolve(Loop& loop, const Address& address);

// As host:port or [v6]:port.
std::string FormatSocketAddress(const sockaddr_storage& address);

}  // namespace keyway
