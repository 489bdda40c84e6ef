#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "proxy/backend/router.h"

namespace keyway {

// Makes EVALSHA work on every shard, as it would on one server that has seen the script. The first
// use of a script loads it everywhere; the follower sees to shards that come or restart later.
class ScriptLoader {
 public:
  explicit ScriptLoader(Router& router) : router_(router) {}

  // Whether an EVALSHA may go to the owner of this slot now. If not, the caller is woken later.
  bool Prepare(Caller& caller, std::string_view sha, Slot slot);
  // For SCRIPT FLUSH.
  void Clear();

 private:
  Task<> Load(std::string sha, ScriptStore::Body body, ShardId shard);

  Router& router_;
  // For each script in use, the shards that have not yet answered its SCRIPT LOAD.
  std::map<std::string, std::set<ShardId>, std::less<>> awaited_;
  TaskSet loads_;
};

}  // namespace keyway
