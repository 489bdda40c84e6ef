#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/config/config.h"
#include "common/topology/cluster_view.h"
#include "tools/keywayctl/base/move_options.h"

namespace keyway {

// A cluster node, and this process's one connection to it. That is never opened again, so an admin
// who kills it has shut this one out.
struct Node {
  const std::string& id() const { return self.id; }
  std::string name() const { return self.address.ToString(); }
  // Throws Error if it does not answer.
  Connection& server() const;
  Task<> Reread();

  ClusterNode self;  // by its own word if it answers
  ClusterView view;
  bool serving = false;  // one that has just joined refuses commands for some seconds
  std::unique_ptr<Connection> connection;
  std::string failure;
};

// Every node of a cluster.
class Nodes {
 public:
  Nodes(Loop& loop, const Config& config) : loop_(loop), config_(config) {}

  // Finds the nodes from the first seed that is a member, or reads them all again.
  Task<> Survey();
  // Connects to a server that may not be a member.
  Task<Node> Open(Address address);
  Node& Add(Node node);
  void Remove(const std::string& id) { nodes_.erase(id); }

  // Surveys until `done`. Throws Error, which says `what` it waited for, if that takes too long.
  Task<> WaitUntil(std::function<bool()> done, std::string what, const StopRequest& stop);
  // Waits until every node that answers knows of every other, and of who owns what.
  Task<> WaitForAgreement(const StopRequest& stop);
  // A node that differs from the others in that, or null.
  const Node* Dissenter();

  Node* Find(const std::string& id);
  // Throws Error if there is none.
  Node& OfShard(ShardId shard);
  std::vector<Node*> All();
  // Leaves out dead ones that own nothing, as a failover leaves behind.
  std::vector<Node*> Primaries();
  std::vector<Node*> ReplicasOf(const Node& primary);

  ShardId ShardOf(const Node& node) { return ids_.Of(node.id()); }
  // The shard that a node is in now, also after a failover; or kNoShard.
  ShardId ShardWith(const std::string& id);
  SlotMap Owners();

  Loop& loop() const { return loop_; }
  const Access& access() const { return config_.access; }
  // For connections opened from now on.
  void set_client_name(std::string name) { client_name_ = std::move(name); }

 private:
  Task<ClusterView> AskSeeds();
  Task<> Visit(Node& node);

  Loop& loop_;
  const Config& config_;
  std::string client_name_ = "keywayctl";
  std::map<std::string, Node> nodes_;  // by id
  ShardIds ids_;
};

}  // namespace keyway
