#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/topology/map_tracker.h"
#include "tools/keywayctl/plain/servers.h"

namespace keyway {

// The map is no longer the one that a change was based on.
class Superseded : public Error {
 public:
  Superseded() : Error("someone else has changed the map meanwhile") {}
};

// An admin's hold on the stored map: finds it, makes its next epochs, and passes them on.
class MapKeeper {
 public:
  MapKeeper(Servers& servers, std::string admin);

  // Connects anew to `seeds`, and to the shards of every map found there. Writes nothing.
  Task<> Survey(std::vector<Address> seeds);
  // Surveys one more server. Throws Error if it does not answer, or is of another deployment.
  Task<> Include(Address server);
  // Brings older copies up to date, and decides what a failure left open, as a proxy would.
  Task<> Settle();

  // Makes `next` the map, by compare-and-set on the decider. Throws Superseded.
  Task<> Commit(StoredMap next) {
    return CommitOn(map_->At(map_->Decider()).address, std::move(next));
  }
  // For when the decider, or the map itself, is lost.
  Task<> CommitOn(Address server, StoredMap next);
  // Brings one server's copy up to date. Throws Superseded if it has another as new.
  Task<> Store(Address server);
  Task<> Store(ShardId shard) { return Store(map_->At(shard).address); }
  // Stores on every shard that answers.
  Task<> Spread();
  // Throws Superseded unless the shard still stores the map.
  Task<> Verify(ShardId shard);

  // Null if no server has one.
  const MapPtr& map() const { return map_; }
  const MapTracker& tracker() const { return tracker_; }
  const std::string& admin() const { return admin_; }
  // Why the survey could not read this server, or "".
  std::string FailureOf(const Address& server) const;
  // These throw ConnectionLost if it could not.
  void RequireAnswer(const Address& server) const;
  const Servers::Session& SessionOf(const Address& server) const;
  const Servers::Session& SessionOf(ShardId shard) const {
    return SessionOf(map_->At(shard).address);
  }
  bool Answers(ShardId shard) const { return FailureOf(map_->At(shard).address).empty(); }

 private:
  struct Contact {
    Servers::Session session;
    std::string failure;
  };

  Task<> Visit(Address server);
  Task<> Read(Address server);
  Task<> VisitAll(std::vector<Address> servers);
  Task<> ReadUntilCertain();

  Servers& servers_;
  const std::string admin_;
  MapTracker tracker_;
  std::map<std::string, Contact> contacts_;  // by address
  MapPtr map_;
};

}  // namespace keyway
