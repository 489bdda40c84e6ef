#pragma once

#include <optional>

#include "proxy/server/descriptor.h"
#include "proxy/server/socket_address.h"

// How a listening socket passes to a new process. Beside each one, its process keeps a *door*: an
// abstract Unix socket named after the address. A successor of the same user knocks there, and is
// lent both sockets. When it is ready to serve it says so, and its predecessor lets go. The socket
// is never closed in between, so no connection is refused, and a successor that fails to start
// changes nothing.
namespace keyway::handover {

struct Loan {
  Descriptor socket;
  Descriptor door;
  Descriptor predecessor;
};

SocketAddress DoorOf(const SocketAddress& address);

// Returns nothing if no proxy listens on `address`. Throws Error if one does, but will not lend.
std::optional<Loan> Borrow(const SocketAddress& address);
// Answers a knock. Returns the connection to the successor, or none if it is no successor.
Descriptor Lend(Descriptor visitor, const Descriptor& socket, const Descriptor& door);

void SayReady(const Descriptor& predecessor);
// Call when `successor` is readable. Returns false if it has gone away instead.
bool HearReady(const Descriptor& successor);

}  // namespace keyway::handover
