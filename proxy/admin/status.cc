#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "common/net/buffer.h"
#include "proxy/admin/report.h"

namespace keyway {
namespace {

using Json = nlohmann::json;
using Seconds = std::chrono::duration<double>;

constexpr size_t kListedItems = 20;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

// The items with the largest `field`, from the largest down.
Json Largest(Json::array_t items, const char* field) {
  std::stable_sort(items.begin(), items.end(), [field](const Json& left, const Json& right) {
    return left[field] > right[field];
  });
  items.resize(std::min(items.size(), kListedItems));
  return items;
}

// A key that was cut ends in "...".
std::string ShownKey(std::string_view key) { return Printable(key, Sampler::kKeptKeyBytes - 1); }

Json ToJson(const SlotSet& slots) {
  Json ranges = Json::array();
  for (const SlotRange& range : ToRanges(slots)) ranges.push_back({range.first, range.last});
  return ranges;
}

Json ToJson(const Activity& activity) {
  return {{"per_second", activity.requests_per_second},
          {"errors_per_second", activity.errors_per_second},
          {"median", activity.median},
          {"p99", activity.p99}};
}

Json ToJson(const ShardFigures& figures) {
  return {{"keys", figures.keys},           {"used_bytes", figures.used_bytes},
          {"max_bytes", figures.max_bytes}, {"cpu_share", figures.cpu_share},
          {"hits", figures.hits},           {"misses", figures.misses},
          {"evictions", figures.evictions}, {"replicas", figures.replicas},
          {"lag_bytes", figures.lag_bytes}};
}

Json ToJson(const Move& move) {
  return {{"source", move.source},
          {"target", move.target},
          {"slots", ToJson(move.slots)},
          {"held", ToJson(move.held)}};
}

Json Shards(const Report& report) {
  Json shards = Json::array();
  auto activities = report.history.by_shard();
  for (const Shard& shard : report.topology.shards) {
    const std::optional<ShardFigures> figures = report.monitor.FiguresOf(shard.id);
    shards.push_back({{"id", shard.id},
                      {"name", shard.name},
                      {"healthy", shard.healthy},
                      {"slots", ToJson(report.topology.slots.SlotsOf(shard.id))},
                      {"pace", ToJson(activities[shard.name])},
                      {"figures", figures ? ToJson(*figures) : Json()}});
  }
  return shards;
}

Json Commands(const History& history) {
  Json::array_t commands;
  for (const auto& [name, activity] : history.by_command()) {
    if (activity.requests_per_second > 0) commands.emplace_back(ToJson(activity))["name"] = name;
  }
  return Largest(std::move(commands), "per_second");
}

Json Points(const History& history) {
  Json points = Json::array();
  const auto now = History::Clock::now();
  for (const History::Point& point : history.points()) {
    points.emplace_back(ToJson(point.activity))["age"] = Seconds(now - point.time).count();
  }
  return points;
}

Json Hot(const Report& report) {
  const Findings& findings = report.snapshot.findings;
  const auto use = [&](Slot slot, double per_second) -> Json {
    const Shard* owner = report.topology.Find(report.topology.slots.OwnerOf(slot));
    return {
        {"slot", slot}, {"shard", owner != nullptr ? owner->name : ""}, {"per_second", per_second}};
  };
  Json::array_t keys;
  for (const auto& [key, rate] : findings.keys) {
    keys.emplace_back(use(key.second, rate))["key"] = ShownKey(key.first);
  }
  Json::array_t slots;
  for (const auto& [slot, rate] : findings.slots) slots.push_back(use(slot, rate));
  Json::array_t big_replies;
  for (const Findings::BigReply& reply : findings.big_replies) {
    big_replies.push_back({{"command", reply.command},
                           {"key", ShownKey(reply.key)},
                           {"bytes", reply.bytes},
                           {"count", reply.count}});
  }
  return {{"keys", Largest(std::move(keys), "per_second")},
          {"slots", Largest(std::move(slots), "per_second")},
          {"big_replies", Largest(std::move(big_replies), "bytes")}};
}

}  // namespace

std::string RenderStatus(const Report& report) {
  const Topology& topology = report.topology;
  return Dump({
      {"version", KEYWAY_VERSION},
      {"uptime", Seconds(std::chrono::steady_clock::now() - report.process.started).count()},
      {"not_ready", report.not_ready},
      {"cluster", topology.cluster},
      {"epoch", topology.epoch},
      {"planned_slots", topology.planned_slots},
      {"moved_slots", topology.moved_slots},
      {"move", topology.move ? ToJson(*topology.move) : Json()},
      {"clients", report.snapshot.stats.clients},
      {"buffer_bytes", Block::TotalBytes()},
      {"shards", Shards(report)},
      {"commands", Commands(report.history)},
      {"history", Points(report.history)},
      {"hot", Hot(report)},
  });
}

std::string RenderHot(const Report& report) { return Dump(Hot(report)); }

}  // namespace keyway
