#include "tools/keywayctl/plain/map_keeper.h"

#include <algorithm>

namespace keyway {
namespace {

// Settling takes two writes a shard at most, unless others keep making new epochs.
constexpr int kMaxSettleRounds = 8;

}  // namespace

MapKeeper::MapKeeper(Servers& servers, std::string admin)
    : servers_(servers), admin_(std::move(admin)), tracker_(admin_) {}

Task<> MapKeeper::Survey(std::vector<Address> seeds) {
  tracker_ = MapTracker(admin_);
  contacts_.clear();
  const MapPtr known = map_;
  co_await VisitAll(std::move(seeds));
  co_await ReadUntilCertain();
  if (known && !map_) {
    map_ = known;
    throw ConnectionLost("no shard that answers has the map");
  }
}

Task<> MapKeeper::Include(Address server) {
  contacts_.erase(server.ToString());
  co_await Visit(server);
  RequireAnswer(server);
}

Task<> MapKeeper::ReadUntilCertain() {
  while (true) {
    map_ = tracker_.newest();
    if (!map_) co_return;
    std::vector<Address> unread;
    for (const Member& member : map_->shards) {
      if (tracker_.NeedsRead(member.address)) unread.push_back(member.address);
    }
    if (unread.empty()) co_return;
    co_await VisitAll(std::move(unread));
  }
}

Task<> MapKeeper::VisitAll(std::vector<Address> servers) {
  std::vector<Task<>> visits;
  visits.reserve(servers.size());
  for (auto server = servers.begin(); server != servers.end(); ++server) {
    if (std::find(servers.begin(), server, *server) == server) visits.push_back(Visit(*server));
  }
  for (Task<>& visit : visits) co_await visit;
}

// A server that has failed once is not waited for again.
Task<> MapKeeper::Visit(Address server) {
  const bool is_new = !contacts_.contains(server.ToString());
  Contact& contact = contacts_[server.ToString()];
  try {
    if (is_new) contact.session = co_await servers_.Connect(server);
    if (contact.failure.empty()) co_await Read(server);
  } catch (const UsageError& error) {
    // A shard that has turned into something else can still be replaced.
    if (!map_ || map_->Find(server) == nullptr) throw;
    contact.failure = error.what();
  } catch (const Error& error) {
    contact.failure = error.what();
  }
  if (!contact.failure.empty()) tracker_.Lost(server, tracker_.NextTicket());
}

Task<> MapKeeper::Read(Address server) {
  const MapTracker::Ticket ticket = tracker_.NextTicket();
  const MapPtr copy = co_await servers_.ReadMap(server, tracker_.newest());
  tracker_.Saw(server, ticket, SessionOf(server).run_id, copy);
}

Task<> MapKeeper::Settle() {
  for (int round = 0; round < kMaxSettleRounds; ++round) {
    bool wrote = false;
    const MapPtr map = map_;
    for (const Member& member : map->shards) {
      const std::optional<MapTracker::Write> write = tracker_.WriteFor(member.address);
      if (!write) continue;
      wrote = true;
      try {
        co_await servers_.SwapMap(member.address, write->expected, write->next);
      } catch (const Error& error) {
        contacts_[member.address.ToString()].failure = error.what();
      }
      co_await Visit(member.address);
    }
    co_await ReadUntilCertain();
    if (!wrote) co_return;
  }
  throw Superseded();
}

Task<> MapKeeper::CommitOn(Address server, StoredMap next) {
  const MapPtr proposal = Share(std::move(next));
  const std::string run_id = SessionOf(server).run_id;
  co_await Store(server);
  const bool won = co_await servers_.SwapMap(server, map_, proposal);
  if (!won) throw Superseded();
  map_ = proposal;
  tracker_.Saw(server, tracker_.NextTicket(), run_id, map_);
}

Task<> MapKeeper::Store(Address server) {
  const MapPtr map = map_;
  const std::string run_id = SessionOf(server).run_id;
  while (true) {
    const MapPtr copy = tracker_.CopyOn(server);
    if (IsSame(copy, map)) co_return;
    if (copy && (!map || copy->epoch >= map->epoch)) throw Superseded();
    const bool stored = co_await servers_.SwapMap(server, copy, map);
    if (stored) {
      tracker_.Saw(server, tracker_.NextTicket(), run_id, map);
    } else {
      co_await Read(server);
    }
  }
}

Task<> MapKeeper::Spread() {
  const MapPtr map = map_;
  std::vector<Task<>> stores;
  stores.reserve(map->shards.size());
  for (const Member& member : map->shards) stores.push_back(Store(member.address));
  for (size_t i = 0; i < stores.size(); ++i) {
    try {
      Task<>& store = stores[i];
      co_await store;
    } catch (const Superseded&) {
      throw;
    } catch (const Error& error) {
      // The proxies bring it up to date once it is back.
      contacts_[map->shards[i].address.ToString()].failure = error.what();
    }
  }
}

Task<> MapKeeper::Verify(ShardId shard) {
  const MapPtr copy = co_await servers_.ReadMap(map_->At(shard).address, map_);
  if (!IsSame(copy, map_)) throw Superseded();
}

std::string MapKeeper::FailureOf(const Address& server) const {
  const auto found = contacts_.find(server.ToString());
  return found == contacts_.end() ? server.ToString() + " was not asked" : found->second.failure;
}

void MapKeeper::RequireAnswer(const Address& server) const {
  const std::string failure = FailureOf(server);
  if (!failure.empty()) throw ConnectionLost(failure);
}

const Servers::Session& MapKeeper::SessionOf(const Address& server) const {
  RequireAnswer(server);
  return contacts_.at(server.ToString()).session;
}

}  // namespace keyway
