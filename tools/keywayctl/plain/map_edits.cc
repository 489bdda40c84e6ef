#include "tools/keywayctl/plain/map_edits.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>

#include "common/base/text.h"
#include "common/topology/link_name.h"
#include "tools/keywayctl/base/deployment.h"
#include "tools/keywayctl/plain/fence.h"
#include "tools/keywayctl/plain/plan_runner.h"

namespace keyway {
namespace {

// A lost decider, or the lost map, may have been some epochs ahead of what is known.
constexpr uint64_t kEpochsSkippedOverLoss = 1000;

bool RoutesAlike(const StoredMap& one, const StoredMap& other) {
  const auto owns_the_same = [&](const Member& member) {
    const Member* twin = other.Find(member.address);
    return one.slots.SlotsOf(member.id) ==
           (twin != nullptr ? other.slots.SlotsOf(twin->id) : SlotSet());
  };
  return one.pins == other.pins && std::ranges::all_of(one.shards, owns_the_same);
}

}  // namespace

// Returns words for the first key that passes the test.
Task<std::optional<std::string>> MapEdits::FindKey(Address server, KeyFilter test) {
  keeper_.RequireAnswer(server);
  const std::unique_ptr<Connection> connection = co_await servers_.Dial(server);
  const KeyFilter filter = [&test](std::string_view key, int database) {
    return !key.starts_with(kReservedPrefix) && test(key, database);
  };
  const std::optional<KeyBatch> found = co_await FindKeys(*connection, filter, options_.stop);
  if (!found) co_return std::nullopt;
  co_return fmt::format("'{}' in database {} of {}", Printable(found->keys.front()),
                        found->database, server.ToString());
}

Task<> MapEdits::SpreadAndFence() {
  co_await keeper_.Spread();
  Fence fence(servers_, options_, progress_);
  const MapPtr current = keeper_.map();
  for (const Member& member : current->shards) {
    if (keeper_.Answers(member.id)) co_await fence.Cover(member.address);
  }
  co_await fence.Enforce(current->epoch);
}

Task<> MapEdits::RequireNoKeyMatches(Pin pin) {
  const KeyFilter matches = [&pin](std::string_view key, int database) {
    return pin.Matches(key, database);
  };
  std::vector<Task<std::optional<std::string>>> searches;
  for (const Member& member : map().shards) searches.push_back(FindKey(member.address, matches));
  for (auto& search : searches) {
    const std::optional<std::string> key = co_await search;
    if (!key) continue;
    throw Error(fmt::format("keys match the {}, such as {}; changing the pin would hide them",
                            DescribePin(pin), *key));
  }
}

Task<> MapEdits::ChangePin(Pin pin, bool lift) {
  co_await RequireNoKeyMatches(pin);  // spares clients the wait if it is refused anyway
  Pins after = map().pins;
  StoredMap pending = map().Next();
  if (lift) {
    std::erase(after.list, pin);
    for (Pin& listed : pending.pins.list) listed.pending = listed == pin;
  } else {
    if (after.list.size() >= StoredMap::kMaxPins) {
      throw Error(fmt::format("there can be at most {} pins", StoredMap::kMaxPins));
    }
    after.list.push_back(pin);
    pending.pins.list.emplace_back(pin).pending = true;
  }
  const std::string summary = (lift ? "unpin " : "pin ") + DescribePin(pin);
  pending.plan = {.summary = summary, .admin = keeper_.admin(), .lifts_pin = lift};
  co_await keeper_.Commit(std::move(pending));

  std::exception_ptr refusal;
  try {
    co_await SpreadAndFence();
    co_await RequireNoKeyMatches(pin);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  StoredMap next = map().Next();
  next.ClosePlan();
  if (!refusal) {
    next.pins = after;
    next.Record(keeper_.admin(), summary);
  }
  co_await keeper_.Commit(std::move(next));
  co_await keeper_.Spread();
  if (refusal) std::rethrow_exception(refusal);
}

Task<> MapEdits::RequireNothingHidden(Address old_server, Address new_server) {
  const KeyFilter any = [](std::string_view /*key*/, int /*database*/) { return true; };
  const std::optional<std::string> old_key = co_await FindKey(old_server, any);
  const std::optional<std::string> new_key = co_await FindKey(new_server, any);
  if (!old_key || new_key) co_return;
  throw Error(fmt::format(
      "{0} still answers and holds keys, while {1} has none, and replace copies no key. To move "
      "them, run keywayctl add {1} and then keywayctl remove {0}",
      old_server.ToString(), new_server.ToString()));
}

Task<> MapEdits::Replace(ShardId shard, Address server) {
  const Address old_server = map().At(shard).address;
  const bool old_answers = keeper_.Answers(shard);
  const bool is_renamed =
      old_answers && keeper_.SessionOf(shard).run_id == keeper_.SessionOf(server).run_id;
  if (old_answers && !is_renamed) co_await RequireNothingHidden(old_server, server);

  const MapTracker& tracker = keeper_.tracker();
  if (tracker.AwaitsTarget() && shard != map().OpenMove().target) {
    throw Error("the target of the open move does not answer: start or replace that one first");
  }
  const bool flip_is_lost =
      tracker.AwaitsTarget() && !IsSame(tracker.CopyOn(server), keeper_.map());
  StoredMap next = flip_is_lost ? WithoutFlip(map()) : map().Next();
  if (next.move) next.move->source_run_id.clear();
  std::ranges::find(next.shards, shard, &Member::id)->address = server;

  // The target of a move outranks its source; otherwise any shard that is left may decide.
  Address decider = map().At(map().Decider()).address;
  if (!keeper_.FailureOf(decider).empty()) {
    if (decider != old_server) keeper_.RequireAnswer(decider);
    next.epoch += kEpochsSkippedOverLoss;
    const auto answers = [&](const Member& other) { return keeper_.Answers(other.id); };
    const auto other = std::ranges::find_if(map().shards, answers);
    decider = other == map().shards.end() ? server : other->address;
    if (map().move) decider = map().At(map().OpenMove().target).address;
  }
  if (decider != server) co_await servers_.CopyFunctions(decider, server);
  next.Record(keeper_.admin(), "replace " + old_server.ToString() + " " + server.ToString());
  co_await keeper_.CommitOn(decider, std::move(next));
  co_await keeper_.Spread();
  co_await keeper_.Store(server);
  if (is_renamed) co_return;
  co_await SeeOff(servers_, keeper_, std::vector<Address>(1, old_server), options_, progress_);
}

Task<> MapEdits::RequireKeysOnOwners(MapPtr map, std::vector<Address> servers) {
  for (const Address& server : servers) {
    const Member* member = map->Find(server);
    const KeyFilter is_stray = [&](std::string_view key, int database) {
      return member == nullptr || map->slots.OwnerOf(map->pins.SlotOf(key, database)) != member->id;
    };
    const std::optional<std::string> key = co_await FindKey(server, is_stray);
    if (key) throw Error("the imported map does not fit the data: it hides keys such as " + *key);
  }
}

// Returns the name of one that is connected to a shard.
Task<std::optional<std::string>> MapEdits::FindProxy() {
  const MapPtr current = keeper_.map();
  for (const Member& member : current->shards) {
    if (!keeper_.Answers(member.id)) continue;
    const std::vector<Peer> peers = co_await servers_.ListPeers(member.address);
    for (const Peer& peer : peers) {
      if (const std::optional<LinkName> link = LinkName::Parse(peer.name)) co_return link->proxy;
    }
  }
  co_return std::nullopt;
}

// A search of the keys says nothing of those that a proxy writes behind it.
Task<> MapEdits::RequireSafeToReroute(MapPtr map, std::vector<Address> servers) {
  std::optional<std::string> proxy = co_await FindProxy();
  co_await RequireKeysOnOwners(map, servers);
  if (!proxy) proxy = co_await FindProxy();
  if (!proxy) co_return;
  throw Error("proxy " + Printable(*proxy) +
              " routes by a different map, and what it writes could be hidden; stop every proxy "
              "first, or change the map online with keywayctl move, pin or replace");
}

Task<> MapEdits::Import(StoredMap imported) {
  const MapPtr current = keeper_.map();
  if (imported.plan) throw Error("that map was exported while a plan was open; use another");
  if (current && current->plan) throw Error("a plan is open: run keywayctl resume or abort first");
  std::vector<Address> servers;
  std::vector<Address> former;
  for (const Member& member : imported.shards) servers.push_back(member.address);
  StoredMap next = imported.Next(kEpochsSkippedOverLoss);
  if (current) {
    next.deployment = current->deployment;  // which running proxies insist on
    next.epoch = std::max(next.epoch, current->epoch + 1);
    next.ownership = std::max(next.ownership, current->ownership);
    for (const Member& member : current->shards) {
      if (next.Find(member.address) != nullptr || !keeper_.Answers(member.id)) continue;
      former.push_back(member.address);
      servers.push_back(member.address);
    }
  }
  ++next.ownership;
  for (Member& member : next.shards) member.gained_at = next.ownership;
  next.Record(keeper_.admin(), fmt::format("imported the map of epoch {}", imported.epoch));
  const MapPtr proposal = Share(next);
  const bool reroutes = current && !RoutesAlike(*current, *proposal);
  if (reroutes) {
    co_await RequireSafeToReroute(proposal, servers);
  } else {
    co_await RequireKeysOnOwners(proposal, servers);
  }

  const bool has_decider = current && keeper_.Answers(current->Decider());
  const Address decider = has_decider ? current->At(current->Decider()).address : servers.front();
  co_await keeper_.CommitOn(decider, std::move(next));
  co_await SpreadAndFence();
  co_await SeeOff(servers_, keeper_, former, options_, progress_);
  if (!reroutes) co_return;
  try {
    co_await RequireKeysOnOwners(proposal, servers);
  } catch (const Error& error) {
    throw Error(
        std::string(
            "the map is imported, but a proxy that started meanwhile wrote by the old one (") +
        error.what() + "); see keywayctl check");
  }
}

}  // namespace keyway
