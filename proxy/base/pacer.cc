#include "proxy/base/pacer.h"

#include <poll.h>
#include <uv.h>

#include <utility>

namespace keyway {
namespace {

// While requests queue at the shards, holding the next ones back for less time than that costs
// nothing.
constexpr uint32_t kMinInFlight = 16;
constexpr uint32_t kQueueingPercent = 75;
constexpr uint32_t kMaxQueueingPeriod = 1000;
// The shards may run out of a backlog shorter than this during a pause. So it ends when the link
// that was written last, and is likely to be answered last, has its answer. A split request
// counts once, since no new work follows until its last part is answered.
constexpr uint32_t kLongBacklog = 384;
// A longer pause would let large values fill the sockets.
constexpr uint32_t kMaxLargePeriod = 250;

// While clients together send many requests, a small share of the time between one client's inputs
// gathers those of several.
constexpr uint32_t kMaxTimePerRequest = 40;
constexpr uint32_t kCycleShare = 4;
constexpr uint32_t kMaxCyclePeriod = 500;
constexpr size_t kBytesPerRequest = 512;  // a wide request counts as several
constexpr uint32_t kMinGathered = 3;
constexpr uint32_t kEnoughGathered = 8;
// There is no need for that if one input has this many requests for each shard.
constexpr uint32_t kFullWrite = 16;

// The kernel lets a sleep overrun by this much, so a shorter pause is not worth asking for.
constexpr uint32_t kTimerSlack = 50;

uint64_t Now() { return uv_hrtime() / 1000; }

}  // namespace

void Pacer::OnClientInput(uint32_t now, const Input& input, size_t shards) {
  shards_ = shards;
  gap_.Add(now - std::exchange(last_input_, now));
  cycle_.Add(input.cycle);
  requests_.Add(std::max<size_t>(input.requests, input.bytes / kBytesPerRequest));
}

uint32_t Pacer::PeriodByQueueing() const {
  if (in_flight_ < kMinInFlight) return 0;
  return std::min(queueing_.get() * kQueueingPercent / 100, kMaxQueueingPeriod);
}

uint32_t Pacer::PeriodByCycle() const {
  const uint32_t gap = gap_.get();
  const uint32_t requests = requests_.get();
  if (gap > kMaxTimePerRequest * requests || requests > kFullWrite * shards_) return 0;
  const uint32_t period =
      std::min({cycle_.get() / kCycleShare, gap * kEnoughGathered, kMaxCyclePeriod});
  return period >= gap * kMinGathered ? period : 0;
}

Pacer::Pace Pacer::CurrentPace() const {
  const uint32_t by_queueing = PeriodByQueueing();
  if (large_passes_ > 0) return {std::min(by_queueing, kMaxLargePeriod)};
  const uint32_t by_cycle = PeriodByCycle();
  if (by_queueing <= by_cycle) return {by_cycle};
  if (in_flight_ >= kLongBacklog + extra_parts_) return {by_queueing};
  return last_written_ != kNoLink ? Pace{by_queueing, last_written_} : Pace{by_cycle};
}

void Pacer::Pause() {
  const Pace pace = CurrentPace();
  if (large_passes_ > 0) --large_passes_;
  if (pace.period <= kTimerSlack) return;
  const uint64_t used = Now() - pass_started_ + kTimerSlack;
  if (used < pace.period) {
    pollfd answer{.fd = pace.watched, .events = POLLIN};  // a negative descriptor is passed over
    const timespec left{.tv_nsec = static_cast<int64_t>(pace.period - used) * 1000};
    ppoll(&answer, 1, &left, nullptr);
  }
  pass_started_ = Now();
}

}  // namespace keyway
