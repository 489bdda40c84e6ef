#include "proxy/server/worker.h"

#include <malloc.h>

#include "proxy/client/clients.h"
#include "proxy/commands/rule_book.h"

namespace keyway {
namespace {

constexpr Milliseconds kHousekeepingPeriod{1000};
// Freed memory goes back to the system only when the allocator is told to let go of it.
constexpr size_t kWorthTrimmingBytes = 1 << 20;

}  // namespace

class Worker::Parts {
 public:
  Parts(Loop& loop, Process& process, std::shared_ptr<const Config> config)
      : context{loop, process, std::move(config)},
        services(context, TheRuleBook()),
        clients(services),
        ticker_(loop, [this] { services.Tick(); }),
        housekeeper_(loop, [this] { KeepHouse(); }) {
    loop.OnIdle([this] {
      if (context.config->pacing) context.pacer.Pause();
    });
    ticker_.Repeat(kTick);
    housekeeper_.Repeat(kHousekeepingPeriod);
  }

  // Links answer what they owe as they close, so they close while the clients are still there.
  ~Parts() {
    context.loop.OnIdle(nullptr);
    clients.CloseAll();
    services.router.pool().CloseAll();
  }

  Context context;
  Services services;
  Clients clients;

 private:
  void KeepHouse() {
    clients.EnforceLimits();
    if (Block::TrimPool() >= kWorthTrimmingBytes) malloc_trim(0);
  }

  Timer ticker_;
  Timer housekeeper_;
};

Worker::Worker(Loop& loop, Process& process, std::shared_ptr<const Config> config)
    : parts_(std::make_unique<Parts>(loop, process, std::move(config))) {}

Worker::~Worker() = default;

void Worker::Serve(const Arrival& arrival) {
  Context& context = parts_->context;
  ++context.stats.clients_accepted;
  Client& client = parts_->clients.Add();
  client.on_reader_endpoint = arrival.reads_from_replicas;
  client.Start(arrival.socket, arrival.is_unix,
               arrival.tls ? context.config->listen_tls.get() : nullptr);
  if (context.draining) client.Drain();
}

void Worker::Adopt(std::shared_ptr<const Topology> topology) {
  parts_->services.Adopt(std::move(topology));
}

void Worker::Reconfigure(std::shared_ptr<const Config> config) {
  parts_->context.config = std::move(config);
}

void Worker::Drain(std::function<void()> done) {
  parts_->context.draining = true;
  parts_->services.router.pool().UnblockAll();
  parts_->clients.Drain(std::move(done));
}

const WorkerStats& Worker::stats() {
  WorkerStats& stats = parts_->context.stats;
  stats.clients = parts_->services.sessions.size();
  stats.waiting_clients = parts_->services.router.parked();
  return stats;
}

}  // namespace keyway
