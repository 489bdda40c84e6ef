#pragma once

#include <uv.h>

#include <cstdint>
#include <memory>

#include "common/config/config.h"
#include "common/net/loop.h"
#include "common/topology/topology.h"
#include "proxy/base/pacer.h"
#include "proxy/base/process.h"
#include "proxy/stats/worker_stats.h"

namespace keyway {

// How often a worker checks timeouts and tidies up.
inline constexpr Milliseconds kTick{100};

// What every part of one worker shares. The snapshots change between callbacks, so a coroutine
// that needs one to stay the same keeps a copy of the pointer.
struct Context {
  // Call before a batch of requests or replies is handled.
  void ReadClock() { micros = static_cast<uint32_t>(uv_hrtime() / 1000); }

  Loop& loop;
  Process& process;
  std::shared_ptr<const Config> config;
  std::shared_ptr<const Topology> topology = std::make_shared<const Topology>();
  WorkerStats stats;
  Pacer pacer;
  uint32_t micros = 0;  // wraps around; only differences have meaning
  bool draining = false;
  // Keeps a burst of redirects from flooding the main loop.
  ShardId suspect = kNoShard;
  Milliseconds next_suspicion{0};
};

// Runs `work` on the main loop, and ends when it has. Throws Error if it did.
Future<> CallFollower(Context& context, std::function<Task<>(Follower&)> work);

// Tells the follower that what it knows of this shard may be out of date.
void Suspect(Context& context, ShardId shard);

}  // namespace keyway
