#include <fmt/format.h>

#include <ctime>

#include "common/net/buffer.h"
#include "proxy/admin/report.h"

namespace keyway {
namespace {

constexpr double kMicrosPerSecond = 1e6;

std::string Label(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char c : value) {
    if (c == '"' || c == '\\' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

class Exposition {
 public:
  // The samples that follow belong to this metric. A name that ends in _total is a counter's.
  void Begin(std::string_view name, std::string_view help) {
    Begin(name, help, name.ends_with("_total") ? "counter" : "gauge");
  }
  void Begin(std::string_view name, std::string_view help, std::string_view type) {
    name_ = name;
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  }

  template <typename Number>
  void Sample(std::string_view labels, Number value, std::string_view suffix = "") {
    const std::string braced = labels.empty() ? "" : fmt::format("{{{}}}", labels);
    text += fmt::format("{}{}{} {}\n", name_, suffix, braced, +value);
  }

  template <typename Number>
  void Single(std::string_view name, Number value, std::string_view help) {
    Begin(name, help);
    Sample("", value);
  }

  std::string text;

 private:
  std::string name_;
};

void AddHistogram(Exposition& out, const std::string& label, const RequestStats& traffic) {
  uint64_t below = 0;
  for (uint32_t i = 0; i + 1 < RequestStats::kBuckets; ++i) {
    below += traffic.buckets[i];
    const double bound = (RequestStats::kFirstBoundMicros << i) / kMicrosPerSecond;
    out.Sample(fmt::format("{},le=\"{}\"", label, bound), below, "_bucket");
  }
  out.Sample(label + ",le=\"+Inf\"", traffic.requests(), "_bucket");
  out.Sample(label, static_cast<double>(traffic.total_micros) / kMicrosPerSecond, "_sum");
  out.Sample(label, traffic.requests(), "_count");
}

// `by` is "command" or "shard".
void AddTraffic(Exposition& out, const std::string& by,
                const std::map<std::string, RequestStats>& traffics) {
  out.Begin("keyway_" + by + "_requests_total", "Requests answered, by " + by + '.');
  for (const auto& [name, traffic] : traffics) out.Sample(Label(by, name), traffic.requests());
  out.Begin("keyway_" + by + "_errors_total", "Requests answered with an error, by " + by + '.');
  for (const auto& [name, traffic] : traffics) out.Sample(Label(by, name), traffic.errors);
  out.Begin("keyway_" + by + "_duration_seconds", "Time from request to reply, by " + by + '.',
            "histogram");
  for (const auto& [name, traffic] : traffics) AddHistogram(out, Label(by, name), traffic);
}

void AddProcess(Exposition& out, const Report& report) {
  out.Begin("keyway_build_info", "The version of Keyway.");
  out.Sample(Label("version", KEYWAY_VERSION), 1);
  out.Single("keyway_ready", report.not_ready.empty(), "Whether /readyz succeeds.");
  out.Single("keyway_reload_failed", report.reload_failed, "Whether the last reload was refused.");
  out.Single("keyway_workers", report.config.workers, "Threads that serve clients.");
  out.Single("keyway_buffer_bytes", Block::TotalBytes(), "Memory in buffers.");
  out.Single("keyway_buffer_limit_bytes", report.config.limits.total_buffer_bytes,
             "The limit on memory in buffers.");

  const auto uptime = std::chrono::steady_clock::now() - report.process.started;
  const auto started = std::chrono::system_clock::now().time_since_epoch() - uptime;
  out.Single("process_start_time_seconds",
             std::chrono::round<std::chrono::seconds>(started).count(),
             "When the process started, in Unix time.");
  out.Single("process_cpu_seconds_total", static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
             "CPU time used, in user space and the kernel.");
  size_t resident = 0;
  uv_resident_set_memory(&resident);
  out.Single("process_resident_memory_bytes", resident, "Resident memory.");
}

void AddConnections(Exposition& out, const Report& report) {
  const WorkerStats& stats = report.snapshot.stats;
  out.Single("keyway_clients", stats.clients, "Connected clients.");
  out.Single("keyway_clients_limit", report.config.limits.clients,
             "How many clients limits.clients and the descriptor limit allow.");
  out.Single("keyway_clients_waiting", stats.waiting_clients,
             "Clients that wait for a link, a hold or a redirect.");
  out.Single("keyway_clients_accepted_total", stats.clients_accepted, "Clients accepted.");
  out.Single("keyway_clients_refused_total", report.process.clients_refused.load(),
             "Clients turned away as they connected.");
  out.Single("keyway_clients_dropped_total", stats.clients_dropped,
             "Clients closed for passing a limit.");
  out.Single("keyway_protocol_errors_total", stats.protocol_errors, "Malformed requests.");
  out.Single("keyway_received_bytes_total", stats.bytes_from_clients, "Bytes from clients.");
  out.Single("keyway_sent_bytes_total", stats.bytes_to_clients, "Bytes to clients.");
  out.Begin("keyway_links", "Connections to shards that carry clients' commands.");
  out.Sample(Label("kind", "shared"), stats.shared_links);
  out.Sample(Label("kind", "private"), stats.private_links);
  out.Single("keyway_link_failures_total", stats.link_failures, "Links that broke or timed out.");
}

void AddMap(Exposition& out, const Report& report) {
  const WorkerStats& stats = report.snapshot.stats;
  const Topology& topology = report.topology;
  out.Single("keyway_epoch", topology.epoch, "The epoch of the map that this proxy routes by.");
  out.Single("keyway_plan_slots", topology.planned_slots, "Slots that the open plan moves.");
  out.Single("keyway_plan_moved_slots", topology.moved_slots, "Those of them that have moved.");
  out.Single("keyway_moving_slots", topology.move ? topology.move->slots.count() : 0,
             "Slots in the open move.");
  out.Single("keyway_held_slots", topology.move ? topology.move->held.count() : 0,
             "Slots whose commands wait.");
  out.Single("keyway_holds_total", stats.holds, "Holds of slots.");
  out.Single("keyway_hold_seconds_total", static_cast<double>(stats.hold_micros) / kMicrosPerSecond,
             "Time spent in holds.");
  out.Single("keyway_redirects_total", stats.redirects, "Cluster redirects followed.");
}

struct ShardMetric {
  std::string_view name;
  double ShardFigures::*figure;
  std::string_view help;
};

constexpr std::array kShardMetrics = {
    ShardMetric{"keyway_shard_keys", &ShardFigures::keys, "Keys in all databases."},
    ShardMetric{"keyway_shard_memory_bytes", &ShardFigures::used_bytes, "The shard's used_memory."},
    ShardMetric{"keyway_shard_memory_limit_bytes", &ShardFigures::max_bytes,
                "The shard's maxmemory, or 0."},
    ShardMetric{"keyway_shard_cpu_seconds_total", &ShardFigures::cpu_seconds,
                "CPU time that the shard has used."},
    ShardMetric{"keyway_shard_hits_total", &ShardFigures::hits, "Reads that found their key."},
    ShardMetric{"keyway_shard_misses_total", &ShardFigures::misses, "Reads that did not."},
    ShardMetric{"keyway_shard_evictions_total", &ShardFigures::evictions, "Keys evicted."},
    ShardMetric{"keyway_shard_replicas", &ShardFigures::replicas, "Connected replicas."},
    ShardMetric{"keyway_shard_replication_lag_bytes", &ShardFigures::lag_bytes,
                "What the slowest replica has not acknowledged."},
    ShardMetric{"keyway_shard_replication_lag_seconds", &ShardFigures::lag_seconds,
                "Time since the slowest replica last acknowledged."},
};

void AddShards(Exposition& out, const Report& report) {
  const std::vector<Shard>& shards = report.topology.shards;
  out.Begin("keyway_shard_up", "Whether the shard answers.");
  for (const Shard& shard : shards) out.Sample(Label("shard", shard.name), shard.healthy);
  out.Begin("keyway_shard_slots", "Slots that the shard owns.");
  for (const Shard& shard : shards) {
    out.Sample(Label("shard", shard.name), report.topology.slots.SlotsOf(shard.id).count());
  }
  for (const ShardMetric& metric : kShardMetrics) {
    out.Begin(metric.name, metric.help);
    for (const Shard& shard : shards) {
      const std::optional<ShardFigures> figures = report.monitor.FiguresOf(shard.id);
      if (figures) out.Sample(Label("shard", shard.name), (*figures).*metric.figure);
    }
  }
}

}  // namespace

std::string RenderMetrics(const Report& report) {
  Exposition out;
  AddProcess(out, report);
  AddConnections(out, report);
  AddMap(out, report);
  AddShards(out, report);

  // Commands that were never sent and shards that have left get no series.
  auto by_command = report.snapshot.stats.by_command;
  std::erase_if(by_command, [](const auto& entry) { return entry.second.requests() == 0; });
  AddTraffic(out, "command", by_command);
  auto counted = report.snapshot.stats.by_shard;
  std::map<std::string, RequestStats> by_shard;
  for (const Shard& shard : report.topology.shards) by_shard[shard.name] = counted[shard.name];
  AddTraffic(out, "shard", by_shard);
  return std::move(out.text);
}

}  // namespace keyway
