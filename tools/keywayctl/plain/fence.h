#pragma once

#include <cstdint>
#include <vector>

#include "tools/keywayctl/plain/map_keeper.h"

namespace keyway {

// Makes sure that no proxy link on some servers routes by an older epoch. The servers must store
// the epoch already: a link that the fence does not see then reads it before its first command.
class Fence {
 public:
  // No link is new enough for this one: it waits for all to close.
  static constexpr uint64_t kNoLinks = UINT64_MAX;

  Fence(Servers& servers, const MoveOptions& options, Progress& progress)
      : servers_(servers), options_(options), progress_(progress) {}

  // Covers this server, and those of its replicas that answer.
  Task<> Cover(Address primary);

  // Whether every link came to show `epoch` in time.
  Task<bool> Await(uint64_t epoch, Milliseconds patience);
  // Waits for the grace period at most, and kills the links that are still behind.
  Task<> Enforce(uint64_t epoch);
  // Waits, for the grace period at most, until every proxy that subscribes on `source` does so on
  // `target` too.
  Task<> AwaitSubscribers(Address source, Address target);

 private:
  struct Post {
    Address server;
    bool is_replica = false;
    std::vector<Peer> stale;
  };

  Task<> List(Post& post, uint64_t epoch);

  Servers& servers_;
  const MoveOptions& options_;
  Progress& progress_;
  std::vector<Post> posts_;
};

// Kills the connections of every other mover, and this one's own earlier ones, on each shard that
// answers. The shards must store an epoch that those movers did not make.
Task<> ShutOutMovers(Servers& servers, MapKeeper& keeper);

}  // namespace keyway
