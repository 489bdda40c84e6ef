#include "proxy/base/pacer.h"

#include <uv.h>

#include <chrono>
#include <thread>
#include <utility>

namespace keyway {
namespace {

// While requests queue at the shards, holding the next ones back for less time than that costs
// nothing.
constexpr uint32_t kMinInFlight = 16;
constexpr uint32_t kQueueingShare = 2;
constexpr uint32_t kMaxQueueingPeriod = 1000;

// While many clients send often, a small share of the time between one client's requests gathers
// those of several.
constexpr uint32_t kCycleShare = 5;
constexpr uint32_t kMaxCyclePeriod = 250;
constexpr uint32_t kMinGathered = 5;

// The kernel lets a sleep overrun by this much, so a shorter pause is not worth asking for.
constexpr uint32_t kTimerSlack = 50;

uint64_t Now() { return uv_hrtime() / 1000; }

}  // namespace

void Pacer::OnClientInput(uint32_t now, uint32_t cycle) {
  gap_.Add(now - std::exchange(last_input_, now));
  cycle_.Add(cycle);
}

uint32_t Pacer::Period() const {
  if (unpaced_passes_ > 0) return 0;
  const uint32_t by_queueing = std::min(queueing_.get() / kQueueingShare, kMaxQueueingPeriod);
  const uint32_t by_cycle = std::min(cycle_.get() / kCycleShare, kMaxCyclePeriod);
  return std::max(in_flight_ >= kMinInFlight ? by_queueing : 0,
                  gap_.get() * kMinGathered <= by_cycle ? by_cycle : 0);
}

void Pacer::Pause() {
  const uint32_t period = Period();
  if (unpaced_passes_ > 0) --unpaced_passes_;
  if (period <= kTimerSlack) return;
  const uint64_t used = Now() - pass_started_ + kTimerSlack;
  if (used < period) std::this_thread::sleep_for(std::chrono::microseconds(period - used));
  pass_started_ = Now();
}

}  // namespace keyway
