#include "proxy/stats/snapshot.h"

namespace keyway {

void Snapshot::Add(const WorkerStats& worker) {
  for (const auto& [command, traffic] : worker.by_command) stats.by_command[command] += traffic;
  for (const auto& [shard, traffic] : worker.by_shard) stats.by_shard[shard] += traffic;
  using Stats = WorkerStats;
  for (const auto counter :
       {&Stats::clients, &Stats::shared_links, &Stats::private_links, &Stats::waiting_clients,
        &Stats::clients_accepted, &Stats::clients_dropped, &Stats::protocol_errors,
        &Stats::link_failures, &Stats::redirects, &Stats::holds, &Stats::hold_micros,
        &Stats::bytes_from_clients, &Stats::bytes_to_clients}) {
    stats.*counter += worker.*counter;
  }
  worker.sampler.AddTo(findings);
}

RequestStats Snapshot::Total() const {
  RequestStats total;
  for (const auto& [command, traffic] : stats.by_command) total += traffic;
  return total;
}

RequestStats Since(const RequestStats& earlier, RequestStats later) {
  for (uint32_t i = 0; i < RequestStats::kBuckets; ++i) later.buckets[i] -= earlier.buckets[i];
  later.total_micros -= earlier.total_micros;
  later.errors -= earlier.errors;
  return later;
}

double Quantile(const RequestStats& traffic, double fraction) {
  double rank = fraction * static_cast<double>(traffic.requests());
  double low = 0;
  double high = RequestStats::kFirstBoundMicros / 1e6;
  for (const uint64_t bucket : traffic.buckets) {
    const auto count = static_cast<double>(bucket);
    if (count > 0 && rank <= count) return low + (high - low) * rank / count;
    rank -= count;
    low = high;
    high *= 2;
  }
  return 0;
}

}  // namespace keyway
