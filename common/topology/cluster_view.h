#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/slots/slot_map.h"

namespace keyway {

struct ClusterNode {
  bool is_primary() const { return primary_id.empty(); }
  bool operator==(const ClusterNode&) const = default;

  std::string id;
  Address address;  // as redirects give it
  std::string ip;   // as the other nodes reach it
  uint16_t bus_port = 0;
  std::string primary_id;  // of a replica
  bool failed = false;
  uint64_t config_epoch = 0;  // of two claims to a slot, the higher one wins
  SlotSet slots;
  // Half-moved slots, with the node at the other end. Only a node itself knows its own.
  std::map<Slot, std::string> importing;
  std::map<Slot, std::string> migrating;
};

// What one node knows of its cluster.
struct ClusterView {
  // Which of its names a node goes by: cluster-preferred-endpoint-type.
  enum class Endpoint { kIp, kHostname, kUnknown };

  // Reads the text of CLUSTER NODES. `asked` lends its TLS flag to every address, and its host to
  // those that have none. Throws Error.
  static ClusterView Parse(std::string_view text, const Address& asked, Endpoint endpoint);

  const ClusterNode& self() const { return nodes.front(); }
  const ClusterNode* Find(std::string_view id) const;
  // Whether any node owns a slot. A node that has left its cluster knows of none.
  bool HasOwners() const;

  std::vector<ClusterNode> nodes;  // the one that was asked comes first
};

// Throws UsageError if the server is too old, or is no cluster node.
Task<std::unique_ptr<Connection>> ConnectToNode(Loop& loop, Address address, Access access,
                                                std::string name);
Task<ClusterView> ReadClusterView(Connection& node);

// Gives shard ids to nodes. An id is a hash of the node's, so that all processes agree on it unless
// two hashes collide.
class ShardIds {
 public:
  ShardId Of(const std::string& node_id);
  void Release(const std::string& node_id);

 private:
  std::map<std::string, ShardId> ids_;
  std::bitset<kMaxShards> taken_;
};

// Lays the primaries' claims over `map`, as the cluster would settle them.
void ApplyClaims(std::vector<const ClusterNode*> nodes, ShardIds& ids, SlotMap& map);

}  // namespace keyway
