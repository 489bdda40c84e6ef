#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "proxy/client/client.h"

namespace keyway {

// Owns one worker's clients, and applies the limits that concern them together.
class Clients final : private Client::Owner {
 public:
  explicit Clients(Services& services);

  Client& Add();
  void CloseAll();
  // Calls `done` once every client has had its answers and gone.
  void Drain(std::function<void()> done);
  // Call about once a second.
  void EnforceLimits();

 private:
  void SweepSoon(Client& client) override;
  void RelieveMemory() override;
  void Dispose(Client& client) override;
  void Sweep();

  Services& services_;
  std::unordered_map<uint64_t, std::unique_ptr<Client>> clients_;
  std::unordered_set<Client*> to_sweep_;
  Timer sweeper_;
  Milliseconds last_relief_{0};
  std::function<void()> on_drained_;
};

}  // namespace keyway
