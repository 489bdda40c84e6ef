#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "common/net/loop.h"
#include "proxy/topology/follower.h"
#include "proxy/topology/script_store.h"

namespace keyway {

// What the workers share. The plain members are set before any worker runs.
struct Process {
  Loop* main_loop = nullptr;
  Follower* follower = nullptr;  // use it only on the main loop
  TaskSet follower_calls;        // likewise: what the workers have asked of it
  std::vector<Loop*> worker_loops;
  std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();

  ScriptStore scripts;
  std::atomic<size_t> clients = 0;
  std::atomic<uint64_t> clients_refused = 0;
  std::atomic<uint64_t> last_client_id = 0;
  std::atomic<size_t> private_links = 0;
};

}  // namespace keyway
