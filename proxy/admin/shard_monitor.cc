#include "proxy/admin/shard_monitor.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/topology/server_info.h"

namespace keyway {
namespace {

double Number(std::string_view text) { return ParseNumber<double>(text).value_or(0); }

}  // namespace

ShardFigures ShardFigures::FromInfo(std::string_view info) {
  const auto field = [info](std::string_view name) { return Number(InfoField(info, name)); };
  ShardFigures figures = {.used_bytes = field("used_memory"),
                          .max_bytes = field("maxmemory"),
                          .cpu_seconds = field("used_cpu_sys") + field("used_cpu_user"),
                          .hits = field("keyspace_hits"),
                          .misses = field("keyspace_misses"),
                          .evictions = field("evicted_keys"),
                          .replicas = field("connected_slaves"),
                          .lag_bytes = static_cast<double>(ReplicationLagBytes(info))};
  for (const auto& [database, keys] : KeyCountsIn(info)) figures.keys += static_cast<double>(keys);
  for (const std::string_view pairs : ReplicaLines(info)) {
    figures.lag_seconds = std::max(figures.lag_seconds, Number(PairField(pairs, "lag", ',')));
  }
  return figures;
}

void ShardMonitor::Follow(const Topology& topology, const Access& access) {
  access_ = access;
  std::erase_if(watches_, [&](const auto& entry) {
    const Shard* shard = topology.Find(entry.first);
    return shard == nullptr || shard->primary != entry.second.primary;
  });
  for (const Shard& shard : topology.shards) {
    if (shard.primary == Address() || watches_.contains(shard.id)) continue;
    Watch& watch = watches_[shard.id];
    watch.primary = shard.primary;
    watch.task = Poll(watch);
  }
}

std::optional<ShardFigures> ShardMonitor::FiguresOf(ShardId shard) const {
  const auto found = watches_.find(shard);
  return found == watches_.end() ? std::nullopt : found->second.figures;
}

Task<> ShardMonitor::Poll(Watch& watch) {
  for (;;) {
    try {
      co_await PollWhileConnected(watch);
    } catch (const Error& error) {
      spdlog::debug("no figures for the metrics: {}", error.what());  // the follower reports it
    }
    watch.figures.reset();
    co_await Sleep(loop_, kPeriod);
  }
}

Task<> ShardMonitor::PollWhileConnected(Watch& watch) {
  const auto connection =
      co_await Connection::Open(loop_, watch.primary, access_, "keyway-metrics");
  Milliseconds last_read{0};
  for (;;) {
    const Reply info = co_await connection->Call("INFO");
    ShardFigures figures = ShardFigures::FromInfo(info.text);
    const std::chrono::duration<double> elapsed = loop_.now() - last_read;
    if (watch.figures) {
      figures.cpu_share = (figures.cpu_seconds - watch.figures->cpu_seconds) / elapsed.count();
    }
    watch.figures = figures;
    last_read = loop_.now();
    co_await Sleep(loop_, kPeriod);
  }
}

}  // namespace keyway
