#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/config/load.h"
#include "common/log/log.h"
#include "common/net/signal.h"
#include "proxy/admin/admin.h"
#include "proxy/server/entrance.h"
#include "proxy/server/supervision.h"
#include "proxy/server/worker_pool.h"

namespace keyway {

// The proxy from start to exit. Its thread runs the main loop, with the follower, the signals and
// the admin port. Requests never pass through it.
class Server {
 public:
  struct Options {
    ConfigSource source;
    bool takeover = false;
    std::vector<std::string> command;  // how the process was started
  };

  // Takes the addresses. Throws Error.
  Server(Options options, Config config, Log& log);
  ~Server();

  // Serves until told to stop. Throws UsageError if the shards prove the config wrong.
  void Run();

 private:
  enum class Ending { kSignal, kTakeover, kFault };

  Task<> Live();
  void Open();
  void Publish(std::shared_ptr<const Topology> topology);
  void SayNotReady(const std::string& reason);
  std::optional<UsageError> ExposureFault(const Config& config) const;
  void Distribute();
  void ApplyConfig();
  void Reload();
  void End(Ending ending);
  void GiveUp(const UsageError& fault);
  Task<> Drain(Ending ending);
  Task<Snapshot> TakeSnapshot();

  Options options_;
  Log& log_;
  std::shared_ptr<const Config> config_;
  std::shared_ptr<const Topology> topology_ = std::make_shared<Topology>();
  size_t descriptors_;
  Limits limits_;  // the config's, as far as the descriptors allow
  bool open_ = false;
  bool has_been_ready_ = false;
  bool signalled_ = false;
  bool stopping_ = false;
  std::optional<UsageError> fault_;
  Promise<Ending> ending_;
  Promise<> drained_;

  // Each of these may use those above it.
  Loop loop_;
  Process process_{.main_loop = &loop_};
  std::list<Signal> signals_;
  Upgrader upgrader_;
  WorkerPool workers_;
  Entrance entrance_;
  std::list<Listener> admin_listeners_;
  std::optional<Admin> admin_;
  std::list<Acceptor> admin_acceptors_;
  std::unique_ptr<Follower> follower_;
};

}  // namespace keyway
