#include "tools/keywayctl/base/move_options.h"

#include <algorithm>

namespace keyway {
namespace {

using std::chrono::microseconds;

constexpr Milliseconds kMoment{50};
constexpr int64_t kMomentsPerSecond = std::chrono::seconds(1) / kMoment;

}  // namespace

uint64_t Throttle::burst() const {
  const uint64_t rate = options_.max_bytes_per_second;
  return rate == 0 ? UINT64_MAX : std::max<uint64_t>(1, rate / kMomentsPerSecond);
}

Task<> Throttle::Spend(uint64_t bytes) {
  options_.stop.ThrowIfRequested();
  if (options_.max_bytes_per_second == 0) co_return;
  const microseconds cost(bytes * microseconds::period::den / options_.max_bytes_per_second);
  paid_until_ = std::max<microseconds>(paid_until_, loop_.now() - kMoment) + cost;
  const Milliseconds until = std::chrono::floor<Milliseconds>(paid_until_);
  while (loop_.now() < until) {
    const Milliseconds nap = std::min(kMoment, until - loop_.now());
    co_await Sleep(loop_, nap);
    options_.stop.ThrowIfRequested();
  }
}

}  // namespace keyway
