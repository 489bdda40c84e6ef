// Commands about all keys of a database.

#include "proxy/commands/keyspace/keyspace.h"

#include <random>
#include <unordered_set>

#include "proxy/commands/base/encoded.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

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
Task<std::string> FindAnyKey(const Call& call) {
  static constexpr std::array<std::string_view, 2> kOptions = {"COUNT", "1000"};
  uint64_t cursor = 0;
  do {
    const std::string keys = co_await ScanBatch(call, cursor, kOptions);
    if (IsError(keys)) co_return keys;
    if (const auto found = Elements(keys); !found.empty()) co_return std::string(found[0]);
  } while (cursor != 0);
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
  if (chosen.empty()) chosen = co_await FindAnyKey(call);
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
    Rule{"keys", RunErrand, ListKeys, InMulti::kAlone, "Across shards it is not a snapshot."},
    Rule{"dbsize", RunErrand, AfterRefresh<SumOverShards>, InMulti::kAlone,
         "Sums the shards. During a move it counts a key twice while both shards have it."},
    Rule{"randomkey", RunErrand, RandomKey, InMulti::kAlone},
    Rule{"flushdb", RunErrand, AfterRefresh<ChangeEveryShard>, InMulti::kAlone, kFlushNote},
    Rule{"flushall", RunErrand, AfterRefresh<ChangeEveryShard>, InMulti::kAlone, kFlushNote},
};

}  // namespace

Rules KeyspaceRules() { return kKeyspaceRules; }

bool Counts(const Call& call, const Topology& topology, ShardId shard, std::string_view key) {
  TakeHeader(key);
  key.remove_suffix(2);
  return !key.starts_with(kReservedPrefix) &&
         (topology.cluster ||
          topology.slots.OwnerOf(topology.pins.SlotOf(key, call.session.database())) == shard);
}

Task<> RefreshCluster(Context& context) {
  if (!context.topology->cluster) co_return;
  Future<> refreshed = CallFollower(context, [](Follower& follower) { return follower.Refresh(); });
  try {
    co_await refreshed;
  } catch (const Error&) {
    co_return;  // the command will meet the same failure, and report it
  }
}

}  // namespace keyway
