#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/topology/cluster_view.h"
#include "common/topology/topology.h"
#include "proxy/topology/node_watcher.h"

namespace keyway {

// Works out a topology's slots and shards from what is known of a cluster's nodes. It does no I/O.
class ClusterLayout {
 public:
  using NodeOf = std::map<ShardId, std::string>;

  // `nodes` are by id. Both arguments must outlive it.
  ClusterLayout(const std::map<std::string, NodeWatcher>& nodes, Topology& topology)
      : nodes_(nodes), topology_(topology) {}

  // `latest` are the nodes as the last one to be asked sees them.
  void Update(const std::vector<ClusterNode>& latest);
  // The node has left the cluster.
  void Forget(const std::string& node_id);

  // The node id of each shard's primary.
  const NodeOf& node_of() const { return node_of_; }

 private:
  void UpdateSlots(const std::vector<ClusterNode>& latest);
  void UpdateShards();
  void UpdateImports();
  void UpdateOwnership();

  const std::map<std::string, NodeWatcher>& nodes_;
  Topology& topology_;
  ShardIds ids_;
  NodeOf node_of_;
  ShardSet owners_;
};

}  // namespace keyway
