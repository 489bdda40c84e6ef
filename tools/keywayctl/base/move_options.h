#pragma once

#include <cstdint>

#include "common/base/error.h"
#include "common/net/loop.h"

namespace keyway {

// Work ended early because the admin asked it to.
class Stopped : public Error {
 public:
  Stopped() : Error("stopped") {}
};

// Set by Ctrl-C. Whoever works looks at it between batches and in every wait, lets go of any hold,
// and throws Stopped. The plan stays open. Work that takes over a second to do so is cancelled.
class StopRequest {
 public:
  void Request() { requested_ = true; }
  bool requested() const { return requested_; }
  void ThrowIfRequested() const {
    if (requested_) throw Stopped();
  }

 private:
  bool requested_ = false;
};

struct MoveOptions {
  uint64_t max_bytes_per_second = 0;  // --max-rate; 0: no limit
  Milliseconds max_hold{1000};        // --max-hold: past it, proxies serve from the source again
  Milliseconds grace{2000};           // --grace: how long a fence waits before it kills links
  bool allow_low_memory = false;      // --allow-low-memory: a target may keep under 25% free
  bool allow_direct_clients = false;  // --allow-direct-clients: others write around the proxy
  bool allow_big_keys = false;        // --allow-big-keys: MIGRATE may stall a cluster node
  StopRequest stop;
};

// Keeps work to --max-rate.
class Throttle {
 public:
  Throttle(Loop& loop, const MoveOptions& options) : loop_(loop), options_(options) {}

  // How many bytes may go at once without making the rate uneven.
  uint64_t burst() const;
  // Waits for as long as this many bytes are worth. Throws Stopped.
  Task<> Spend(uint64_t bytes);

 private:
  Loop& loop_;
  const MoveOptions& options_;
  std::chrono::microseconds paid_until_{0};
};

}  // namespace keyway
