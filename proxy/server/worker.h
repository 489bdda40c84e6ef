#pragma once

#include <functional>
#include <memory>

#include "common/config/config.h"
#include "common/net/loop.h"
#include "common/topology/topology.h"
#include "proxy/base/process.h"
#include "proxy/stats/worker_stats.h"

namespace keyway {

// A socket that a listener has accepted.
struct Arrival {
  int socket = -1;
  bool is_unix = false;
  bool tls = false;
  bool reads_from_replicas = false;
};

// One event loop with its clients and its links. Create it, use it and destroy it on the thread
// that runs that loop; other threads go through Loop::Post.
class Worker {
 public:
  Worker(Loop& loop, Process& process, std::shared_ptr<const Config> config);
  ~Worker();

  // The caller has counted it in Process::clients. The worker counts it out.
  void Serve(const Arrival& arrival);
  void Adopt(std::shared_ptr<const Topology> topology);
  void Reconfigure(std::shared_ptr<const Config> config);
  // Closes each client once it has its answers, and calls `done` when none is left.
  void Drain(std::function<void()> done);
  const WorkerStats& stats();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace keyway
