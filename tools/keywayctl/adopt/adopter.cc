#include "tools/keywayctl/adopt/adopter.h"

#include <map>

#include "common/topology/topology.h"
#include "tools/keywayctl/copy/checks.h"
#include "tools/keywayctl/copy/durability.h"
#include "tools/keywayctl/copy/small_keys.h"

namespace keyway {
namespace {

// Selects the database, and says of each key whether it is there.
Task<std::vector<bool>> Exist(Connection& server, int database,
                              const std::vector<std::string>& keys) {
  Future<Reply> selected = server.Call("SELECT", database);
  std::vector<Future<Reply>> replies;
  replies.reserve(keys.size());
  for (const std::string& key : keys) replies.push_back(server.Call("EXISTS", key));
  co_await selected;
  std::vector<bool> found;
  for (Future<Reply>& pending : replies) {
    const Reply reply = co_await pending;
    found.push_back(reply.integer == 1);
  }
  co_return found;
}

// Each key appears on the target whole or not at all. Returns the bytes sent.
Task<uint64_t> CopyKeys(Ends& ends, KeyBatch batch) {
  const Pace unpaced;
  const Hints no_hints;
  const SmallKeysResult small = co_await CopySmallKeys(ends, std::move(batch), no_hints, unpaced);
  uint64_t bytes = small.bytes;
  for (const BigKey& key : small.big) {
    const BigKeyResult big = co_await CopyBigKey(ends, key, unpaced);
    bytes += big.bytes;
  }
  co_return bytes;
}

}  // namespace

struct Adopter::Route {
  Ends ends;
  std::unique_ptr<Connection> target;
  // A set on the target that names the keys on their way. It tells the second copy that an
  // interruption leaves from one that was there before.
  std::string journal;
  Progress& progress;
};

Task<> Adopter::Check() {
  std::vector<std::unique_ptr<Connection>> servers;
  for (const ShardState& shard : state_.shards) {
    servers.push_back(co_await shard.Connect(loop_, access_));
  }
  for (const std::unique_ptr<Connection>& source : servers) {
    if (!options_.allow_direct_clients) co_await CheckNoDirectWriters(*source);
    for (const std::unique_ptr<Connection>& target : servers) {
      if (source != target) co_await CheckTarget(*source, *target);
    }
  }
}

Task<ShardAudit> Adopter::Drain(const ShardState& source, Progress& progress) {
  const std::unique_ptr<Connection> scanning = co_await source.Connect(loop_, access_);
  const std::unique_ptr<Connection> reading = co_await source.Connect(loop_, access_);
  const std::string journal =
      std::string(kReservedPrefix) + "__:adopt:" + source.address.ToString();
  std::map<ShardId, Route> routes;
  for (const ShardState& shard : state_.shards) {
    if (shard.id == source.id) continue;
    std::unique_ptr<Connection> target = co_await shard.Connect(loop_, access_);
    Ends ends{*reading, *target};
    co_await ends.Survey();
    routes.emplace(shard.id, Route{ends, std::move(target), journal, progress});
    co_await Recover(routes.at(shard.id));
  }
  ShardAudit conflicts;
  for (KeyScanner scanner(*scanning);;) {
    options_.stop.ThrowIfRequested();
    std::optional<KeyBatch> batch = co_await scanner.Next();
    if (!batch) co_return conflicts;
    std::map<ShardId, std::vector<std::string>> by_owner;
    for (std::string& key : batch->keys) {
      const ShardId owner = state_.slots.OwnerOf(HashSlot(key));
      if (owner == source.id || key.starts_with(kReservedPrefix)) continue;
      by_owner[owner].push_back(std::move(key));
    }
    for (const auto& group : by_owner) {
      co_await Offer(routes.at(group.first), batch->database, group.second, conflicts);
    }
  }
}

Task<> Adopter::Recover(Route& route) {
  const KeyCounts databases = co_await CountKeys(*route.target);
  for (const auto& database : databases) {
    co_await route.target->Call("SELECT", database.first);
    const Reply members = co_await route.target->Call("SMEMBERS", route.journal);
    if (members.items.empty()) continue;
    std::vector<std::string> keys;
    for (const Reply& member : members.items) keys.push_back(member.text);
    const std::vector<bool> left = co_await Exist(route.ends.source, database.first, keys);
    std::vector<std::string> unfinished;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (left[i]) unfinished.push_back(keys[i]);
    }
    co_await Carry(route, database.first, unfinished);
  }
}

Task<> Adopter::Offer(Route& route, int database, std::vector<std::string> keys,
                      ShardAudit& conflicts) {
  Task<std::vector<bool>> asking_target = Exist(*route.target, database, keys);
  // SCAN may list a key again after it has gone.
  const std::vector<bool> on_source = co_await Exist(route.ends.source, database, keys);
  const std::vector<bool> on_target = co_await asking_target;
  std::vector<std::string> free;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (on_source[i] && on_target[i]) conflicts.AddStray({keys[i], database, HashSlot(keys[i])});
    if (on_source[i] && !on_target[i]) free.push_back(keys[i]);
  }
  if (free.empty()) co_return;
  co_await route.target->Call("SADD", route.journal, free);
  co_await Carry(route, database, free);
}

// Both ends have selected the database.
Task<> Adopter::Carry(Route& route, int database, std::vector<std::string> keys) {
  uint64_t bytes = 0;
  if (!keys.empty()) {
    const KeyBatch batch{database, keys};
    bytes = co_await CopyKeys(route.ends, batch);
    co_await RequireEvenDroppedReplicas(loop_, route.ends, access_.timeout, options_.stop,
                                        route.progress);
    co_await route.ends.source.Call("UNLINK", keys);
  }
  co_await route.target->Call("UNLINK", route.journal);
  route.progress.Copied(std::ssize(keys), static_cast<int64_t>(bytes));
  co_await throttle_.Spend(bytes);
}

}  // namespace keyway
