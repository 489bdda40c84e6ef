#include "proxy/topology/cluster_layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"

namespace keyway {

void ClusterLayout::Update(const std::vector<ClusterNode>& latest) {
  UpdateSlots(latest);
  UpdateShards();
  UpdateImports();
  UpdateOwnership();
}

void ClusterLayout::Forget(const std::string& node_id) {
  std::erase_if(node_of_, [&](const auto& shard) { return shard.second == node_id; });
  ids_.Release(node_id);
}

// A slot that its owner has just let go, and that nobody has been heard to claim, goes by the
// latest view.
void ClusterLayout::UpdateSlots(const std::vector<ClusterNode>& latest) {
  SlotMap slots;
  std::vector<const ClusterNode*> claims;
  for (const auto& entry : nodes_) claims.push_back(&entry.second.node);
  for (const ClusterNode& node : latest) {
    if (node.slots.any()) slots.Assign(node.slots, ids_.Of(node.id));
  }
  ApplyClaims(claims, ids_, slots);
  owners_.reset();
  for (Slot slot = 0; slot < kSlotCount; ++slot) owners_.set(slots.OwnerOf(slot));
  topology_.slots = slots;
}

// A primary without slots is listed while it answers, since a redirect may name it.
void ClusterLayout::UpdateShards() {
  std::map<ShardId, Shard> shards;
  node_of_.clear();
  for (const auto& entry : nodes_) {
    const NodeWatcher& watcher = entry.second;
    const ShardId id = ids_.Of(entry.first);
    if (id == kNoShard || !(owners_[id] || (watcher.node.is_primary() && watcher.healthy()))) {
      ids_.Release(entry.first);
      continue;
    }
    node_of_[id] = entry.first;
    shards[id] = {.id = id,
                  .name = watcher.node.address.ToString(),
                  .primary = watcher.node.address,
                  .healthy = watcher.healthy()};
  }
  topology_.shards.clear();
  for (auto& entry : shards) {
    for (const auto& [id, watcher] : nodes_) {
      if (watcher.node.primary_id != node_of_.at(entry.first) || !watcher.healthy()) continue;
      entry.second.replicas.push_back(watcher.node.address);
    }
    topology_.shards.push_back(std::move(entry.second));
  }
}

// Either end's word for it will do.
void ClusterLayout::UpdateImports() {
  topology_.imports.clear();
  for (const auto& [shard, id] : node_of_) {
    const ClusterNode& node = nodes_.at(id).node;
    for (const auto& [slot, source] : node.importing) topology_.imports[slot] = shard;
    for (const auto& [slot, target] : node.migrating) {
      const auto found = std::ranges::find(node_of_, target, &NodeOf::value_type::second);
      if (found != node_of_.end()) topology_.imports.emplace(slot, found->first);
    }
  }
}

// A cluster has no count of its moves: a node whose epoch is the highest gains slots without a
// new one. The epochs only tell a slot that has gone and come back from one that stayed.
void ClusterLayout::UpdateOwnership() {
  std::string layout;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    const ShardId owner = topology_.slots.OwnerOf(slot);
    if (slot > 0 && owner == topology_.slots.OwnerOf(slot - 1)) continue;
    layout += fmt::format(" {}:", slot);
    if (!node_of_.contains(owner)) continue;
    const ClusterNode& node = nodes_.at(node_of_.at(owner)).node;
    layout += fmt::format("{}@{}", node.id, node.config_epoch);
  }
  for (const auto& [slot, target] : topology_.imports) {
    layout += fmt::format(" {}>{}", slot, node_of_.at(target));
  }
  topology_.ownership = std::stoull(Sha1Hex(layout).substr(0, 16), nullptr, 16);
}

}  // namespace keyway
