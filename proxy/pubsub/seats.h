#pragma once

#include <map>
#include <string>

#include "proxy/pubsub/feeds.h"

namespace keyway {

// Keeps each sharded channel subscribed on the cluster node that owns its slot.
class Seats {
 public:
  Seats(Router& router, Feeds& feeds) : router_(router), feeds_(feeds) {}

  void Add(const std::string& channel);
  void Remove(const std::string& channel);
  // Ends once the channel is subscribed, or its node cannot be reached for now. Returns the node's
  // refusal, or "".
  Task<std::string> Confirm(const std::string& channel);

  // The node has ended this subscription, or all of them.
  void OnLost(ShardId shard, std::string_view channel);
  void OnLost(ShardId shard);
  // Call on a new topology, and once a tick.
  void Follow();

 private:
  struct Seat {
    ShardId shard = kNoShard;
    std::string refusal;
    Task<> search;
  };

  void Search(const std::string& channel, Seat& seat);
  Task<> Find(const std::string& channel, Seat& seat);

  Router& router_;
  Feeds& feeds_;
  std::map<std::string, Seat, std::less<>> seats_;
  std::shared_ptr<const Topology> followed_;
  bool some_unseated_ = false;
};

}  // namespace keyway
