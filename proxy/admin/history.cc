#include "proxy/admin/history.h"

namespace keyway {

void History::Record(Snapshot snapshot, Clock::time_point now) {
  const double seconds = std::chrono::duration<double>(now - last_time_).count();
  const auto activity = [seconds](const RequestStats& earlier, const RequestStats& later) {
    const RequestStats traffic = Since(earlier, later);
    return Activity{static_cast<double>(traffic.requests()) / seconds,
                    static_cast<double>(traffic.errors) / seconds, Quantile(traffic, 0.5),
                    Quantile(traffic, 0.99)};
  };
  for (const auto& [shard, traffic] : snapshot.stats.by_shard) {
    by_shard_[shard] = activity(last_.stats.by_shard[shard], traffic);
  }
  for (const auto& [command, traffic] : snapshot.stats.by_command) {
    by_command_[command] = activity(last_.stats.by_command[command], traffic);
  }
  points_.push_back({now, activity(last_.Total(), snapshot.Total())});
  if (points_.size() > kPoints) points_.pop_front();
  last_ = std::move(snapshot);
  last_time_ = now;
}

}  // namespace keyway
