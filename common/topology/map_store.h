#pragma once

#include <string_view>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/topology/stored_map.h"

// The stored map on one server, where it lives in a function library.
namespace keyway {

// Returns the map's text. Every map library and the guard register this function, so a server can
// hold only one of them.
inline constexpr std::string_view kReadMapFunction = "__keyway_map";

// The server's map, or null. The request is sent before this returns. If the server holds `known`,
// that is returned and no text travels.
Task<MapPtr> ReadMap(Connection& server, MapPtr known = nullptr);

// Stores `next` only if the server holds `expected`, and returns whether it did. The same
// transaction publishes the text on kMapChannel. The connection must not subscribe to that. A full
// server has its maxmemory lifted meanwhile.
Task<bool> SwapMap(Connection& server, MapPtr expected, MapPtr next);

// Puts back a maxmemory that was left lifted, if the text of INFO memory shows one.
Task<> RestoreMaxmemory(Connection& server, std::string_view info);

}  // namespace keyway
