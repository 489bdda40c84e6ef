// Moves slots by the servers' own means. Redis is asked on the target, and Valkey on the source.

#include <algorithm>

#include "common/topology/server_info.h"
#include "tools/keywayctl/base/state.h"
#include "tools/keywayctl/cluster/migration.h"

namespace keyway {
namespace {

enum class Dialect { kNone, kRedis, kValkey };

// Each migration forks the source, so they are few; several only to show progress.
constexpr int64_t kAtomicGroupKeys = 500000;
constexpr size_t kGroupRanges = 256;
// Under --max-rate, a migration carries this many of the throttle's bursts at full speed.
constexpr uint64_t kGroupBursts = 20;
constexpr Milliseconds kPoll{10};
constexpr Milliseconds kBusyPatience{10000};
// Redis tries again for ever.
constexpr int64_t kMostRetries = 10;

Dialect DialectOf(const Node& node) {
  const Reply& hello = node.server().hello();
  const std::vector<int> version = VersionNumbers(hello.Field("version").text);
  if (hello.Field("server").text == "valkey") {
    return version >= std::vector{9} ? Dialect::kValkey : Dialect::kNone;
  }
  return version >= std::vector{8, 4} ? Dialect::kRedis : Dialect::kNone;
}

// The newest first.
Future<Reply> ListJobs(const Node& node) {
  if (DialectOf(node) == Dialect::kValkey) {
    return node.server().Call("CLUSTER", "GETSLOTMIGRATIONS");
  }
  return node.server().Call("CLUSTER", "MIGRATION", "STATUS", "ALL");
}

Future<Reply> Cancel(const Node& node) {
  if (DialectOf(node) == Dialect::kValkey) {
    return node.server().Try("CLUSTER", "CANCELSLOTMIGRATIONS");
  }
  return node.server().Try("CLUSTER", "MIGRATION", "CANCEL", "ALL");
}

bool HasSucceeded(const Reply& job) {
  return job.Field("state").text == "completed" || job.Field("state").text == "success";
}

bool HasEnded(const Reply& job) {
  const std::string& state = job.Field("state").text;
  return HasSucceeded(job) || state == "failed" || state.starts_with("cancel");
}

// Returns the node that was asked.
Task<const Node*> Start(const Migration& migration, const SlotSet& slots) {
  std::vector<Slot> bounds;
  for (const SlotRange& range : ToRanges(slots)) {
    bounds.insert(bounds.end(), {range.first, range.last});
  }
  const bool valkey = DialectOf(migration.source) == Dialect::kValkey;
  const Node& asked = valkey ? migration.source : migration.target;
  const std::string request = valkey ? resp::Encode("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", bounds,
                                                    "NODE", migration.target.id())
                                     : resp::Encode("CLUSTER", "MIGRATION", "IMPORT", bounds);
  co_await asked.server().Send(request, true);
  co_return &asked;
}

// Why the newest job of this node will not succeed, or "".
Task<std::string> FindFailure(const Node& node, Milliseconds age) {
  const Reply jobs = co_await ListJobs(node);
  if (jobs.items.empty()) co_return "";
  const Reply& job = jobs[0];
  const std::string& state = job.Field("state").text;
  const bool given_up = DialectOf(node) == Dialect::kValkey
                            ? HasEnded(job) && !HasSucceeded(job)
                            : state.starts_with("cancel") ||
                                  job.Field("retries").integer > kMostRetries ||
                                  (state == "failed" && age > kBusyPatience);
  if (!given_up) co_return "";
  co_return state + ": " + job.Field("last_error").text + job.Field("message").text;
}

Task<> MoveGroup(const Migration& migration, SlotSet slots) {
  Loop& loop = migration.nodes.loop();
  const Node* asked = co_await Start(migration, slots);
  for (const Milliseconds start = loop.now();;) {
    co_await Sleep(loop, kPoll);
    co_await migration.target.Reread();
    co_await migration.source.Reread();
    if ((slots & ~migration.target.self.slots).none() &&
        (slots & migration.source.self.slots).none()) {
      co_return;
    }
    const std::string failure = co_await FindFailure(*asked, loop.now() - start);
    if (failure.empty() && !migration.options.stop.requested()) continue;
    co_await Cancel(*asked);
    migration.options.stop.ThrowIfRequested();
    throw Error("the migration on " + asked->name() + " ended as " + failure);
  }
}

Task<> WaitForJobs(const Node& node, Loop& loop, const StopRequest& stop) {
  for (const Milliseconds deadline = loop.now() + kBusyPatience; loop.now() < deadline;) {
    const Reply jobs = co_await ListJobs(node);
    if (std::ranges::all_of(jobs.items, HasEnded)) co_return;
    stop.ThrowIfRequested();
    co_await Sleep(loop, kPoll);
  }
  throw Error(node.name() + " is still busy with another slot migration");
}

}  // namespace

bool CanMigrateAtomically(const Node& source, const Node& target) {
  return DialectOf(source) != Dialect::kNone && DialectOf(source) == DialectOf(target);
}

Task<> MigrateAtomically(Migration migration) {
  migration.Announce("atomically");
  Loop& loop = migration.nodes.loop();
  const Reply info = co_await migration.source.server().Call("INFO");
  ShardState source;
  source.ReadInfo(info.text);
  const int64_t key_bytes = source.MeanKeyBytes();
  const std::vector<SlotCount> counts =
      co_await CountKeysBySlot(migration.source.server(), migration.slots);
  Throttle throttle(loop, migration.options);
  for (auto next = counts.begin(); next != counts.end();) {
    SlotSet group;
    int64_t keys = 0;
    for (size_t ranges = 0;
         next != counts.end() && keys < kAtomicGroupKeys && ranges < kGroupRanges &&
         keys * key_bytes / kGroupBursts < throttle.burst();
         ++next) {
      if (next->slot == 0 || !group[next->slot - 1]) ++ranges;
      group.set(next->slot);
      keys += next->keys;
    }
    co_await WaitForJobs(migration.source, loop, migration.options.stop);
    co_await WaitForJobs(migration.target, loop, migration.options.stop);
    co_await MoveGroup(migration, group);
    migration.progress.Copied(keys, keys * key_bytes);
    migration.progress.Moved(static_cast<int>(group.count()));
    co_await throttle.Spend(keys * key_bytes);
  }
}

Task<> CancelAtomicMigrations(Nodes& nodes, const StopRequest& stop) {
  std::vector<Node*> able = nodes.Primaries();
  std::erase_if(able, [](const Node* node) {
    return !node->failure.empty() || DialectOf(*node) == Dialect::kNone;
  });
  for (const Node* node : able) co_await Cancel(*node);
  for (const Node* node : able) co_await WaitForJobs(*node, nodes.loop(), stop);
}

}  // namespace keyway
