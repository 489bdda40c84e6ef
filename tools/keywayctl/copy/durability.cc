#include "tools/keywayctl/copy/durability.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/topology/server_info.h"

namespace keyway {
namespace {

constexpr Milliseconds kWaitSlice{100};
constexpr Milliseconds kDurabilityPollPeriod{20};
// A replica tries to connect once a second.
constexpr Milliseconds kReconnectTime{3000};
// With `appendfsync everysec`, an fsync has started by then.
constexpr Milliseconds kFsyncDelay{1200};

enum class Persistence : uint8_t { kNone, kSnapshots, kAppendOnly };

Task<Persistence> PersistenceOf(Connection& server) {
  const Reply info = co_await server.Call("INFO", "persistence");
  if (InfoNumber(info.text, "aof_enabled") != 0) co_return Persistence::kAppendOnly;
  const std::string save_points = co_await ReadSetting(server, "save");
  co_return save_points.empty() ? Persistence::kNone : Persistence::kSnapshots;
}

// Returns INFO's persistence section once `field` is 0 there.
Task<Reply> WaitForZero(Loop& loop, Connection& server, std::string_view field,
                        const StopRequest& stop) {
  while (true) {
    Reply info = co_await server.Call("INFO", "persistence");
    if (InfoNumber(info.text, field) == 0) co_return info;
    stop.ThrowIfRequested();
    co_await Sleep(loop, kDurabilityPollPeriod);
  }
}

// A snapshot that is under way may have begun before the last key arrived.
Task<Reply> TakeSnapshot(Loop& loop, Connection& server, const StopRequest& stop) {
  while (true) {
    co_await WaitForZero(loop, server, "rdb_bgsave_in_progress", stop);
    const Reply started = co_await server.Try("BGSAVE");
    if (!started.is_error()) break;
    if (started.text.find("in progress") == std::string::npos) {
      throw ServerError(server.address(), started.text);
    }
  }
  co_return co_await WaitForZero(loop, server, "rdb_bgsave_in_progress", stop);
}

// Until they are back in step, or have not come back. Returns whether any was missing.
Task<bool> WaitForDroppedReplicas(Loop& loop, Ends& ends, const StopRequest& stop,
                                  Progress& progress) {
  const std::string replica = "a replica of " + ends.target.address().ToString();
  Milliseconds absent_for{0};
  for (bool waited = false;; waited = true) {
    const Reply info = co_await ends.target.Call("INFO", "replication");
    const std::vector<std::string_view> connected = ReplicaLines(info.text);
    const size_t online = std::ranges::count(
        connected, "online", [](std::string_view pairs) { return PairField(pairs, "state", ','); });
    if (online >= ends.replicas) co_return waited;
    if (!waited) progress.Step("waiting for " + replica + " to sync");
    const bool syncing = connected.size() > online;
    absent_for = syncing ? Milliseconds(0) : absent_for + kDurabilityPollPeriod;
    if (absent_for > kReconnectTime) {
      progress.Warn(replica + " has gone during the move");
      ends.replicas = online;
    }
    stop.ThrowIfRequested();
    co_await Sleep(loop, kDurabilityPollPeriod);
  }
}

}  // namespace

Task<bool> WaitForReplicas(Loop& loop, Connection& server, Milliseconds patience,
                           const StopRequest& stop) {
  const Milliseconds deadline = loop.now() + patience;
  const Milliseconds slice = std::clamp(patience, Milliseconds(1), kWaitSlice);
  do {
    stop.ThrowIfRequested();
    const Reply info = co_await server.Call("INFO", "replication");
    const int64_t replicas = std::ssize(OnlineReplicas(info.text, server.address()));
    if (replicas == 0) co_return true;
    const Reply caught_up = co_await server.Call("WAIT", replicas, slice.count());
    if (caught_up.integer >= replicas) co_return true;
  } while (loop.now() < deadline);
  co_return false;
}

Task<> RequireReplicas(Loop& loop, Connection& server, Milliseconds patience,
                       const StopRequest& stop) {
  const bool replicated = co_await WaitForReplicas(loop, server, patience, stop);
  if (replicated) co_return;
  throw Error(fmt::format("a replica of {} has not caught up within {} ms",
                          server.address().ToString(), patience.count()));
}

Task<> RequireEvenDroppedReplicas(Loop& loop, Ends& ends, Milliseconds patience,
                                  const StopRequest& stop, Progress& progress) {
  for (bool resynced = true; resynced;) {
    co_await RequireReplicas(loop, ends.target, patience, stop);
    resynced = co_await WaitForDroppedReplicas(loop, ends, stop, progress);
  }
}

Task<> WaitForDisk(Loop& loop, Ends& ends, const StopRequest& stop, Progress& progress) {
  const Persistence before = co_await PersistenceOf(ends.source);
  if (before == Persistence::kNone) co_return;
  const Persistence now = co_await PersistenceOf(ends.target);
  const std::string target = ends.target.address().ToString();
  if (now == Persistence::kNone) {
    progress.Warn(fmt::format("{} keeps its keys on disk, but {} does not",
                              ends.source.address().ToString(), target));
    co_return;
  }
  bool saved = false;
  if (now == Persistence::kAppendOnly) {
    co_await Sleep(loop, kFsyncDelay);
    const Reply info = co_await WaitForZero(loop, ends.target, "aof_pending_bio_fsync", stop);
    saved = InfoField(info.text, "aof_last_write_status") == "ok";
  } else {
    const Reply info = co_await TakeSnapshot(loop, ends.target, stop);
    saved = InfoField(info.text, "rdb_last_bgsave_status") == "ok";
  }
  if (!saved) throw Error(target + " cannot save its keys to disk; its log says why");
}

}  // namespace keyway
