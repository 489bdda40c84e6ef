#include "tools/keywayctl/base/move_options.h"

#include <algorithm>

namespace keyway {
namespace {

using std::chrono::microseconds;

constexpr Milliseconds kMoment{50};
constexpr int64_t kMomentsPerSecond = std::chrono::seconds(1) / kMoment;

}  // namespace

size_t Throttle::BatchSize(size_t wanted) const {
  if (options_.max_keys_per_second == 0) return wanted;
  const int64_t allowance = std::max<int64_t>(1, options_.max_keys_per_second / kMomentsPerSecond);
  return std::min(wanted, static_cast<size_t>(allowance));
}

Task<> Throttle::Spend(size_t keys) {
  options_.stop.ThrowIfRequested();
  if (options_.max_keys_per_second == 0) co_return;
  const microseconds cost = microseconds(std::chrono::seconds(keys)) / options_.max_keys_per_second;
  paid_until_ = std::max<microseconds>(paid_until_, loop_.now() - kMoment) + cost;
  const Milliseconds until = std::chrono::floor<Milliseconds>(paid_until_);
  while (loop_.now() < until) {
    const Milliseconds nap = std::min(kMoment, until - loop_.now());
    co_await Sleep(loop_, nap);
    options_.stop.ThrowIfRequested();
  }
}

}  // namespace keyway
