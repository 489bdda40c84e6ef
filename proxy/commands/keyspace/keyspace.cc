// Commands about all keys of a database.

#include <random>
#include <unordered_set>

#include "proxy/commands/base/rules.h"
#include "proxy/commands/keyspace/scan_cursor.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

constexpr Milliseconds kAbandonedAfter{1000};

// Whether a key that a shard has, given as an encoded string, counts. During a move between plain
// shards it may exist twice. A cluster node shows only the keys that it serves.
bool Counts(const Call& call, const Topology& topology, ShardId shard, std::string_view key) {
  TakeHeader(key);
  key.remove_suffix(2);
  return !key.starts_with(kReservedPrefix) &&
         (topology.cluster ||
          topology.slots.OwnerOf(topology.pins.SlotOf(key, call.session.database())) == shard);
}

// No redirect tells of a cluster's new node when a command has no key, so this asks.
Task<> RefreshCluster(Context& context) {
  if (!context.topology->cluster) co_return;
  Future<> refreshed = CallFollower(context, [](Follower& follower) { return follower.Refresh(); });
  try {
    co_await refreshed;
  } catch (const Error&) {
    co_return;  // the command will meet the same failure, and report it
  }
}

// A figure that grows while a cluster moves keys one by one. Nothing if no slot is half moved.
Task<std::optional<int64_t>> CountImports(Router& router) {
  if (!router.context().topology->cluster) co_return std::nullopt;
  const std::vector<std::string> views =
      co_await AskHealthyShards(router, router.pool().Own(), resp::Encode("CLUSTER", "NODES"));
  const auto imports = [](const std::string& view) { return view.find("-<-") != view.npos; };
  if (std::ranges::none_of(views, imports)) co_return std::nullopt;
  const std::vector<std::string> infos =
      co_await AskHealthyShards(router, router.pool().Own(), resp::Encode("INFO", "commandstats"));
  int64_t count = 0;
  for (const std::string& info : infos) {
    const std::string_view stats = InfoField(info, "cmdstat_restore-asking");
    count += ParseNumber(PairField(stats, "calls", ',')).value_or(0);
  }
  co_return count;
}

// Keys of a cluster's half-moved slot may have gone to where the scan has been, which shows only
// once the slot changes owner. So a scan stays open while keys move, but not for an abandoned slot.
Task<bool> HasEnded(const Call& call, ScanCursor& cursor) {
  if (cursor.Follow(call.topology()) != nullptr) co_return false;
  const std::optional<int64_t> before = co_await CountImports(call.router());
  std::optional<int64_t> now = before;
  for (Milliseconds quiet{0}; now && now == before && quiet < kAbandonedAfter; quiet += kTick) {
    co_await Sleep(call.context().loop, kTick);
    now = co_await CountImports(call.router());
  }
  if (now && now != before) co_return false;
  co_await RefreshCluster(call.context());
  co_return cursor.Follow(call.topology()) == nullptr;
}

// Asks the cursor's shard for one batch. Returns the keys that count, as an array, or an error.
// A held slot may have another owner by now, so holds are waited out.
Task<std::string> ScanBatch(const Call& call, std::shared_ptr<LinkSet> links, ScanCursor& cursor,
                            Args options) {
  Router& router = call.router();
  for (;;) {
    const std::shared_ptr<const Topology> topology = call.context().topology;
    if (!topology->not_ready.empty()) co_return NotReady(*topology);
    const Shard* shard = cursor.Follow(*topology);
    if (shard == nullptr) co_return "*0\r\n";
    const std::shared_ptr<Link> link = router.pool().Shared(*links, *shard);
    if (router.HoldsAny(false) || !link->accepting()) {
      const std::string_view failure =
          router.HoldsAny(false) ? router.HoldFailure() : link->failure();
      if (!failure.empty()) co_return std::string(failure);
      co_await router.Changed();
      continue;
    }
    const std::string reply = co_await link->Ask(resp::Encode("SCAN", cursor.position(), options));
    if (IsError(reply)) co_return reply;
    const std::vector<std::string_view> parts = Elements(reply);
    cursor.Advance(ParseNumber<uint64_t>(Reply::Decode(parts[0]).text).value_or(0));
    std::vector<std::string_view> keys = Elements(parts[1]);
    std::erase_if(keys,
                  [&](std::string_view key) { return !Counts(call, *topology, shard->id, key); });
    co_return ArrayOf(keys);
  }
}

Task<std::string> Scan(const Call& call) {
  const std::optional<uint64_t> number = ParseNumber<uint64_t>(call.args[1]);
  if (!number) co_return "-ERR invalid cursor\r\n";
  ScanCursor cursor(*number, call.topology());
  const std::string keys =
      co_await ScanBatch(call, call.session.links, cursor, call.args.subspan(2));
  if (IsError(keys)) co_return keys;
  const bool ended = co_await HasEnded(call, cursor);
  const std::optional<int64_t> next = ended ? 0 : cursor.Encode(call.topology());
  if (!next)
    co_return "-ERR a shard's cursor is too large for Keyway; scan that shard directly\r\n";
  co_return resp::ArrayHeader(2) + resp::Bulk(std::to_string(*next)) + keys;
}

Task<std::string> ListKeys(const Call& call) {
  co_await RefreshCluster(call.context());
  const Survey survey = co_await AskEveryShard(call, Touches::kReadsKeys);
  if (!survey.error().empty()) co_return std::string(survey.error());
  std::vector<std::string_view> keys;
  std::unordered_set<std::string_view> seen;  // two nodes may show a key as it migrates
  for (const ShardReply& answer : survey.replies) {
    for (const std::string_view key : Elements(answer.reply)) {
      if (!Counts(call, *survey.topology, answer.shard, key)) continue;
      if (!survey.topology->cluster || seen.insert(key).second) keys.push_back(key);
    }
  }
  co_return ArrayOf(keys);
}

// For when chance has picked only keys that do not count.
Task<std::string> FindAnyKey(const Call& call, std::shared_ptr<LinkSet> links) {
  static constexpr std::array<std::string_view, 2> kOptions = {"COUNT", "1000"};
  for (ScanCursor cursor(0, call.topology()); cursor.Follow(call.topology()) != nullptr;) {
    const std::string keys = co_await ScanBatch(call, links, cursor, kOptions);
    if (IsError(keys)) co_return keys;
    if (const auto found = Elements(keys); !found.empty()) co_return std::string(found[0]);
  }
  co_return resp::Nil(call.session.protocol());
}

// Each shard offers a key, and one of these is taken, with a chance that goes by the shard's size.
Task<std::string> RandomKey(const Call& call) {
  thread_local std::mt19937_64 random{std::random_device()()};
  const std::shared_ptr<LinkSet> links = call.router().pool().Own(call.session.database());
  const Survey survey = co_await AskEveryShard(call.router(), links,
                                               resp::Encode("DBSIZE") + resp::Encode("RANDOMKEY"),
                                               Touches::kReadsKeys, 2);
  if (!survey.error().empty()) co_return std::string(survey.error());
  std::string chosen;
  uint64_t total = 0;
  for (const ShardReply& answer : survey.replies) {
    const std::string_view key = LastReply(answer.reply);
    if (IsError(key)) co_return std::string(key);
    if (IsNil(key) || !Counts(call, *survey.topology, answer.shard, key)) continue;
    const uint64_t size = std::max<int64_t>(Reply::Decode(answer.reply).integer, 1);
    total += size;
    if (random() % total < size) chosen = key;
  }
  if (chosen.empty()) chosen = co_await FindAnyKey(call, links);
  co_return chosen;
}

template <Errand kErrand>
Task<std::string> AfterRefresh(const Call& call) {
  co_await RefreshCluster(call.context());
  co_return co_await kErrand(call);
}

constexpr std::string_view kFlushNote =
    "Runs on every shard, though not at one instant, or on none if one is known to be down.";

constexpr std::array kKeyspaceRules = {
    Rule{"scan", RunErrand, Scan, InMulti::kAlone, nullptr,
         "A full scan returns every key, also across a reshard: it repeats shards that gain slots "
         "behind it, so it may last as long as the reshard. It may miss keys if the shard that it "
         "is on fails over, or if a cluster's migration stalls in the middle of a slot."},
    Rule{"keys", RunErrand, ListKeys, InMulti::kAlone, nullptr,
         "Across shards it is not a snapshot."},
    Rule{"dbsize", RunErrand, AfterRefresh<SumOverShards>, InMulti::kAlone, nullptr,
         "Sums the shards. During a move it counts a key twice while both shards have it."},
    Rule{"randomkey", RunErrand, RandomKey, InMulti::kAlone},
    Rule{"flushdb", RunErrand, AfterRefresh<ChangeEveryShard>, InMulti::kAlone, nullptr,
         kFlushNote},
    Rule{"flushall", RunErrand, AfterRefresh<ChangeEveryShard>, InMulti::kAlone, nullptr,
         kFlushNote},
};

}  // namespace

Rules KeyspaceRules() { return kKeyspaceRules; }

}  // namespace keyway
