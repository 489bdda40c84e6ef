#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"

namespace keyway {

// The connections of an admin who changes something are named "keyway-mover:ADMIN:SUFFIX".
inline constexpr std::string_view kMoverNamePrefix = "keyway-mover:";

// A client of a server, as CLIENT LIST shows it.
struct Peer {
  bool is_mover() const { return name.starts_with(kMoverNamePrefix); }

  int64_t id = 0;
  std::string name;
  std::string address;
  std::string last_command;
  std::chrono::seconds idle{0};
  bool blocked = false;
  bool subscribed = false;
};

// Leaves out the server's replicas and its primary. With an `id`, it lists that client or none. The
// request is sent before this returns.
Task<std::vector<Peer>> ListPeers(Connection& server, std::optional<int64_t> id = std::nullopt);

}  // namespace keyway
