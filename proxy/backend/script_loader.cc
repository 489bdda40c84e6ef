#include "proxy/backend/script_loader.h"

#include "common/base/text.h"
#include "proxy/backend/questions.h"

namespace keyway {

bool ScriptLoader::Prepare(Caller& caller, std::string_view sha, Slot slot) {
  const Context& context = router_.context();
  auto script = awaited_.find(sha);
  if (script == awaited_.end()) {
    const ScriptStore::Body body = context.process.scripts.Find(sha);
    if (!body) return true;
    if (awaited_.size() >= ScriptStore::kMaxScripts) awaited_.clear();
    script = awaited_.emplace(sha, std::set<ShardId>()).first;
    for (const Shard& shard : context.topology->shards) {
      script->second.insert(shard.id);
      loads_.Add(Load(script->first, body, shard.id));
    }
  }
  if (!script->second.contains(context.topology->slots.OwnerOf(slot))) return true;
  router_.Park(caller);
  return false;
}

void ScriptLoader::Clear() {
  awaited_.clear();
  router_.context().process.scripts.Clear();
}

Task<> ScriptLoader::Load(std::string sha, ScriptStore::Body body, ShardId shard) {
  co_await AskShard(router_, router_.pool().Own(), shard, resp::Encode("SCRIPT", "LOAD", *body));
  const auto script = awaited_.find(sha);
  if (script != awaited_.end()) script->second.erase(shard);
  router_.WakeAll();
}

}  // namespace keyway
