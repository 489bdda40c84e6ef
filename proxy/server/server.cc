#include "proxy/server/server.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "proxy/server/descriptor_budget.h"
#include "proxy/server/reload.h"

namespace keyway {
namespace {

// A client accepted just before a takeover gets this long to send its first request.
constexpr Milliseconds kTakeoverLinger{1000};
// After the drain, SIGALRM ends a process that is stuck, as in a name look-up.
constexpr std::chrono::seconds kExitAllowance{10};

size_t CountServers(const Topology& topology, const Config& config) {
  size_t servers = 0;
  for (const Shard& shard : topology.shards) servers += 1 + shard.replicas.size();
  return std::max(servers, config.shards.size() + config.cluster.size());
}

}  // namespace

Server::Server(Options options, Config config, Log& log)
    : options_(std::move(options)),
      log_(log),
      config_(std::make_shared<Config>(std::move(config))),
      descriptors_(RaiseDescriptorLimit()),
      limits_(config_->limits),
      upgrader_(loop_, options_.command),
      workers_(process_, config_),
      entrance_(process_, workers_, *config_, options_.takeover) {
  if (config_->admin) {
    admin_listeners_ = OpenListeners(loop_, *config_->admin, *config_, options_.takeover);
    admin_.emplace(process_, config_, [this] { return TakeSnapshot(); });
  }
  signals_.emplace_back(loop_, SIGTERM, [this] { End(Ending::kSignal); });
  signals_.emplace_back(loop_, SIGINT, [this] { End(Ending::kSignal); });
  signals_.emplace_back(loop_, SIGHUP, [this] { Reload(); });
  signals_.emplace_back(loop_, SIGUSR2, [this] {
    if (!stopping_) upgrader_.Start();
  });
}

// The workers go first, since they use the follower.
Server::~Server() {
  workers_.Stop();
  process_.follower_calls = {};
  process_.follower = nullptr;
}

void Server::Run() {
  spdlog::info("Keyway {} is starting as process {}, with {} worker(s)", KEYWAY_VERSION, getpid(),
               config_->workers);
  ApplyConfig();
  const Follower::Host host = {
      .loop = loop_,
      .scripts = process_.scripts,
      .publish = [this](auto topology) { Publish(std::move(topology)); },
      .not_ready = [this](const std::string& reason) { SayNotReady(reason); },
      .give_up = [this](const UsageError& fault) { GiveUp(fault); },
  };
  follower_ = (config_->cluster.empty() ? FollowPlainShards : FollowCluster)(host, config_);
  process_.follower = follower_.get();
  Distribute();
  if (entrance_.borrowed()) {
    spdlog::info("the running proxy goes on serving until this one is ready");
  } else {
    Open();
  }
  loop_.Wait(Live());
  if (fault_) throw UsageError(*fault_);
}

Task<> Server::Live() {
  Future<Ending> asked = ending_.future();
  const Ending ending = co_await asked;
  const auto deadline = std::chrono::ceil<std::chrono::seconds>(config_->drain_timeout);
  alarm((deadline + kExitAllowance).count());
  if (ending == Ending::kTakeover) {
    admin_acceptors_.clear();
    admin_listeners_.clear();
  } else if (open_) {
    NotifyServiceManager("STOPPING=1");
  }
  if (admin_ && ending != Ending::kTakeover) admin_->FailReadiness();
  co_await entrance_.Close();
  if (ending == Ending::kFault) co_return;

  spdlog::info("{}; closing {} client(s) once they have their answers",
               ending == Ending::kTakeover ? "a new process has taken over" : "stopping",
               process_.clients.load());
  Timer timeout(loop_, [this] { drained_.Set(); });
  timeout.Start(config_->drain_timeout);
  const Task<> draining = Drain(ending);
  Future<> drained = drained_.future();
  co_await drained;
  if (const size_t left = process_.clients; left > 0) {
    spdlog::warn("cutting off {} client(s) that are still owed answers; see drain_timeout", left);
  }
}

Task<> Server::Drain(Ending ending) {
  const Milliseconds linger = std::min(kTakeoverLinger, config_->drain_timeout / 2);
  if (ending == Ending::kTakeover) co_await Sleep(loop_, linger);
  std::vector<Future<>> drains;
  for (size_t index = 0; index < workers_.size(); ++index) {
    drains.push_back(workers_.Await(index, &Worker::Drain));
  }
  for (Future<>& drain : drains) co_await drain;
  // Not from here, since the waiter destroys this task.
  loop_.Post([this] { drained_.Set(); });
}

void Server::End(Ending ending) {
  if (ending == Ending::kSignal && std::exchange(signalled_, true)) drained_.Set();  // means now
  if (!std::exchange(stopping_, true)) loop_.Post([this, ending] { ending_.Set(ending); });
}

void Server::GiveUp(const UsageError& fault) {
  if (!fault_) fault_ = fault;
  End(Ending::kFault);
}

void Server::Open() {
  if (open_ || stopping_) return;
  open_ = true;
  // Before a predecessor exits, or systemd would take that for the end of the service.
  NotifyServiceManager(fmt::format("MAINPID={}\nREADY=1", getpid()));
  const auto on_taken = [this] { End(Ending::kTakeover); };
  entrance_.Open(on_taken);
  for (Listener& listener : admin_listeners_) {
    admin_acceptors_.emplace_back(loop_, listener.socket(),
                                  [this](Descriptor client) { admin_->Serve(client.Release()); });
    listener.Own(on_taken);
  }
  const auto values = DescribeConfig(*config_);
  if (!config_->listen.empty()) spdlog::info("listening on {}", values.at("listen"));
  if (!config_->listen_readers.empty()) {
    spdlog::info("listening for readers on {}", values.at("listen_readers"));
  }
  if (admin_) spdlog::info("dashboard and metrics on http://{}/", values.at("admin"));
}

void Server::Publish(std::shared_ptr<const Topology> topology) {
  const size_t servers = CountServers(*topology_, *config_);
  topology_ = std::move(topology);
  if (CountServers(*topology_, *config_) != servers) ApplyConfig();
  if (follower_) Distribute();
}

void Server::SayNotReady(const std::string& reason) {
  if (topology_->not_ready.empty() || topology_->not_ready == reason) return;
  spdlog::warn("not ready: {}", reason);
  Publish(std::make_shared<Topology>(
      Topology{.not_ready = reason, .cluster = !config_->cluster.empty()}));
}

std::optional<UsageError> Server::ExposureFault(const Config& config) const {
  const bool known = topology_->not_ready.empty();
  if (config.allow_unauthenticated || !known || topology_->facts.needs_password) return {};
  for (const auto* addresses : {&config.listen, &config.listen_readers}) {
    const auto exposed = std::ranges::find_if_not(*addresses, IsLocal);
    if (exposed == addresses->end()) continue;
    return UsageError(ExposureMessage(*exposed, "the shards need no password"));
  }
  return {};
}

void Server::Distribute() {
  using Remote = Entrance::Remote;
  const bool ready = topology_->not_ready.empty();
  std::shared_ptr<const Topology> topology = topology_;
  const std::optional<UsageError> exposure = ExposureFault(*config_);
  if (exposure && !has_been_ready_) return GiveUp(*exposure);
  if (exposure) {
    spdlog::error("refusing new clients beyond loopback: {}", exposure->what());
    entrance_.set_remote(Remote::kRefused);
    // Those who are connected already, but have not logged in, must not be let in by this.
    const auto guarded = std::make_shared<Topology>(*topology_);
    guarded->facts.needs_password = true;
    topology = guarded;
  }
  workers_.PostToAll([topology](Worker& worker) { worker.Adopt(topology); });
  if (admin_) admin_->Adopt(topology);
  if (!exposure) {
    entrance_.set_remote(ready || config_->allow_unauthenticated ? Remote::kAllowed
                                                                 : Remote::kNotYet);
  }
  if (!ready || std::exchange(has_been_ready_, true)) return;
  Open();
  spdlog::info("ready: {} shard(s) at epoch {}", topology->shards.size(), topology->epoch);
}

void Server::ApplyConfig() {
  const auto fitted = std::make_shared<Config>(*config_);
  fitted->limits = FitLimits(*config_, descriptors_, CountServers(*topology_, *config_));
  if (fitted->limits.clients < config_->limits.clients &&
      fitted->limits.clients != limits_.clients) {
    spdlog::warn(
        "the limit of {} descriptors allows only {} clients; raise it with ulimit -n or "
        "LimitNOFILE, or lower limits.clients",
        descriptors_, fitted->limits.clients);
  }
  limits_ = fitted->limits;
  entrance_.set_max_clients(limits_.clients);
  workers_.PostToAll([fitted](Worker& worker) { worker.Reconfigure(fitted); });
  if (admin_) admin_->Reconfigure(fitted);
}

void Server::Reload() {
  if (stopping_) return;
  std::shared_ptr<const Config> config;
  try {
    config = std::make_shared<Config>(ReloadConfig(options_.source, *config_));
    if (const auto exposure = ExposureFault(*config)) throw UsageError(*exposure);
  } catch (const UsageError& error) {
    spdlog::error("reload failed, so the old settings stay: {}", error.what());
    if (admin_) admin_->NoteReload(false);
    return;
  }
  log_.Configure(*config);
  LogChanges(*config_, *config);
  config_ = config;
  ApplyConfig();
  follower_->Reconfigure(config_);
  Distribute();
  if (admin_) admin_->NoteReload(true);
  spdlog::info("reloaded the settings, secrets and certificates");
}

// One worker after the other, so that they can all add to the same snapshot.
Task<Snapshot> Server::TakeSnapshot() {
  const auto snapshot = std::make_shared<Snapshot>();
  for (size_t index = 0; index < workers_.size(); ++index) {
    Future<> added =
        workers_.Call(index, [snapshot](Worker& worker) { snapshot->Add(worker.stats()); });
    co_await added;
  }
  co_return std::move(*snapshot);
}

}  // namespace keyway
