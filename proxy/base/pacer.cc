#include "proxy/base/pacer.h"

#include <uv.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace keyway {
namespace {
uint32_t Knob(const char* n, uint32_t d) { return getenv(n) ? atoi(getenv(n)) : d; }
const uint32_t kMinInFlight = Knob("MINF", 16);
const uint32_t kLatencyShare =
    Knob("SHARE", 8);  // the period is at most 1/8 of the shards' latency
const uint32_t kMaxPeriodMicros = Knob("MAXP", 250);
// The kernel lets a sleep overrun by this much, so a shorter pause is not worth asking for.
const uint32_t kTimerSlackMicros = Knob("SLACK", 50);
constexpr uint32_t kAveragedSamples = 16;

uint64_t Now() { return uv_hrtime() / 1000; }

}  // namespace

void Pacer::OnLatency(uint32_t micros) {
  const uint32_t sample = std::min(micros, 2 * kMaxPeriodMicros * kLatencyShare);
  latency_micros_ = (latency_micros_ * (kAveragedSamples - 1) + sample) / kAveragedSamples;
}

void Pacer::Pause() {
  const uint32_t period = std::min(latency_micros_ / kLatencyShare, kMaxPeriodMicros);
  if (in_flight_ < kMinInFlight || period <= kTimerSlackMicros) return;
  const uint64_t used = Now() - pass_started_ + kTimerSlackMicros;
  if (used < period) std::this_thread::sleep_for(std::chrono::microseconds(period - used));
  pass_started_ = Now();
}

}  // namespace keyway
