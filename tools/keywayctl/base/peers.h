#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"

namespace keyway {

// A named client of a server.
struct Peer {
  int64_t id = 0;
  std::string name;
  bool blocked = false;
  bool subscribed = false;
};

Task<std::vector<Peer>> ListPeers(Connection& server);

}  // namespace keyway
