#include "proxy/client/clients.h"

namespace keyway {
namespace {

// A reply waits for the rest of its batch for at most twice this.
constexpr Milliseconds kSweepPeriod{10};

}  // namespace

Clients::Clients(Services& services)
    : services_(services), sweeper_(services.context.loop, [this] { Sweep(); }) {}

Client& Clients::Add() {
  auto client = std::make_unique<Client>(services_, static_cast<Client::Owner&>(*this));
  const uint64_t id = client->id;
  return *(clients_[id] = std::move(client));
}

void Clients::CloseAll() {
  for (const auto& [id, client] : clients_) {
    client->Close();
    client->errand = {};
    client->subscription_change = {};
    services_.Release(*client);
  }
}

void Clients::Drain(std::function<void()> done) {
  if (clients_.empty()) return done();
  on_drained_ = std::move(done);
  for (const auto& [id, client] : clients_) client->Drain();
}

void Clients::EnforceLimits() {
  const Context& context = services_.context;
  const Limits& limits = context.config->limits;
  if (Block::TotalBytes() > limits.total_buffer_bytes) RelieveMemory();
  if (limits.idle_timeout.count() == 0) return;
  for (const auto& [id, client] : clients_) {
    if (client->unanswered > 0 || client->buffered_bytes() > 0)
      client->last_active = context.loop.now();
    const bool idle = context.loop.now() - client->last_active > limits.idle_timeout;
    if (idle && !client->subscriptions) client->Close();
  }
}

// Closes the client that holds the most. If this worker's clients hold well under its share of the
// limit, the offender belongs to another worker, which will close it.
void Clients::RelieveMemory() {
  const Context& context = services_.context;
  if (std::exchange(last_relief_, context.loop.now()) == context.loop.now()) return;
  Block::TrimPool();
  Block::TrimPool();  // twice frees every spare
  if (Block::TotalBytes() <= context.config->limits.total_buffer_bytes) return;
  Client* largest = nullptr;
  size_t total = 0;
  for (const auto& [id, client] : clients_) {
    if (!client->stream().is_open()) continue;
    total += client->buffered_bytes();
    if (largest == nullptr || client->buffered_bytes() > largest->buffered_bytes()) {
      largest = client.get();
    }
  }
  const size_t share =
      context.config->limits.total_buffer_bytes / context.process.worker_loops.size();
  if (largest == nullptr || total < share / 4) return;
  largest->Drop("it holds the most memory, and buffers passed limits.total_buffer_bytes");
}

void Clients::SweepSoon(Client& client) {
  to_sweep_.insert(&client);
  if (!sweeper_.active()) sweeper_.Repeat(kSweepPeriod);
}

void Clients::Sweep() {
  std::erase_if(to_sweep_, [](Client* client) { return !client->Sweep(); });
  if (to_sweep_.empty()) sweeper_.Stop();
}

void Clients::Dispose(Client& client) {
  to_sweep_.erase(&client);
  clients_.erase(uint64_t{client.id});
  if (clients_.empty() && on_drained_) std::exchange(on_drained_, nullptr)();
}

}  // namespace keyway
