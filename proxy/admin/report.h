#pragma once

#include <string>

#include "proxy/admin/history.h"
#include "proxy/admin/shard_monitor.h"
#include "proxy/base/process.h"
#include "proxy/stats/snapshot.h"

namespace keyway {

// All that the admin port can tell, at one moment.
struct Report {
  const Process& process;
  const Config& config;
  const Topology& topology;
  const Snapshot& snapshot;
  const ShardMonitor& monitor;
  const History& history;
  std::string not_ready;  // why, or ""
  bool reload_failed = false;
};

// In Prometheus's text format.
std::string RenderMetrics(const Report& report);
// JSON for the dashboard.
std::string RenderStatus(const Report& report);
// JSON of hot keys, hot slots and big replies.
std::string RenderHot(const Report& report);

}  // namespace keyway
