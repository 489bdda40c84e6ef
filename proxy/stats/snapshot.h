#pragma once

#include "proxy/stats/worker_stats.h"

namespace keyway {

// The sum of what the workers have counted.
struct Snapshot {
  void Add(const WorkerStats& worker);
  // Of all commands together.
  RequestStats Total() const;

  WorkerStats stats;  // its sampler stays empty
  Findings findings;
};

// What was counted between two readings of the same traffic.
RequestStats Since(const RequestStats& earlier, RequestStats later);
// The latency in seconds that `fraction` of the requests stayed below, or 0 without requests.
double Quantile(const RequestStats& traffic, double fraction);

}  // namespace keyway
