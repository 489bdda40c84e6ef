#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <string>

#include "proxy/stats/snapshot.h"

namespace keyway {

// Traffic between two readings. Latencies are in seconds.
struct Activity {
  double requests_per_second = 0;
  double errors_per_second = 0;
  double median = 0;
  double p99 = 0;
};

// The last minutes of traffic, for the dashboard.
class History {
 public:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::seconds kPeriod{1};
  static constexpr size_t kPoints = 300;

  struct Point {
    Clock::time_point time;
    Activity activity;
  };

  void Record(Snapshot snapshot, Clock::time_point now);

  // The oldest first.
  const std::deque<Point>& points() const { return points_; }
  // Over the last period.
  const std::map<std::string, Activity>& by_shard() const { return by_shard_; }
  const std::map<std::string, Activity>& by_command() const { return by_command_; }

 private:
  Snapshot last_;
  Clock::time_point last_time_ = Clock::now();
  std::deque<Point> points_;
  std::map<std::string, Activity> by_shard_;
  std::map<std::string, Activity> by_command_;
};

}  // namespace keyway
