#include "tools/keywayctl/cluster/nodes.h"

#include <algorithm>

namespace keyway {
namespace {

constexpr Milliseconds kShortestPoll{5};
constexpr Milliseconds kLongestPoll{200};
constexpr Milliseconds kPatience{60000};

SlotMap OwnersIn(const ClusterView& view, ShardIds& ids) {
  std::vector<const ClusterNode*> claims;
  claims.reserve(view.nodes.size());
  for (const ClusterNode& node : view.nodes) claims.push_back(&node);
  SlotMap map;
  ApplyClaims(claims, ids, map);
  return map;
}

}  // namespace

Connection& Node::server() const {
  if (!failure.empty()) throw Error(failure);
  return *connection;
}

Task<> Node::Reread() {
  Future<Reply> info_reply = server().Call("CLUSTER", "INFO");
  view = co_await ReadClusterView(server());
  const Reply info = co_await info_reply;
  serving = InfoField(info.text, "cluster_state") == "ok";
  if (view.self().id != id()) throw Error(name() + " is another node now");
  // Its address stays as the others know it.
  const ClusterNode known = std::exchange(self, view.self());
  self.address = known.address;
  self.ip = known.ip;
}

Task<Node> Nodes::Open(Address address) {
  Node node;
  node.connection = co_await ConnectToNode(loop_, address, config_.access, client_name_);
  node.view = co_await ReadClusterView(*node.connection);
  node.self = node.view.self();
  co_return node;
}

Node& Nodes::Add(Node node) {
  const std::string id = node.id();
  return nodes_.insert_or_assign(id, std::move(node)).first->second;
}

Task<ClusterView> Nodes::AskSeeds() {
  std::string failure;
  for (const Address& seed : config_.cluster) {
    try {
      const Node node = co_await Open(seed);
      if (node.view.HasOwners()) co_return node.view;
      failure = seed.ToString() + " knows of no node that owns a slot";
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      failure = error.what();
    }
  }
  throw Error("cannot find the cluster: " + failure);
}

Task<> Nodes::Visit(Node& node) {
  if (!node.failure.empty()) co_return;
  try {
    if (!node.connection) {
      node.connection =
          co_await ConnectToNode(loop_, node.self.address, config_.access, client_name_);
    }
    co_await node.Reread();
  } catch (const Error& error) {
    node.failure = error.what();
  }
}

Task<> Nodes::Survey() {
  if (nodes_.empty()) {
    const ClusterView view = co_await AskSeeds();
    for (const ClusterNode& node : view.nodes) nodes_[node.id].self = node;
  }
  std::vector<Task<>> visits;
  visits.reserve(nodes_.size());
  for (auto& entry : nodes_) visits.push_back(Visit(entry.second));
  for (Task<>& visit : visits) co_await visit;
  // Of a node that does not answer, the others know best.
  for (const Node* witness : All()) {
    for (const ClusterNode& rumour : witness->view.nodes) {
      Node* node = Find(rumour.id);
      if (witness->failure.empty() && node != nullptr && !node->failure.empty()) {
        node->self = rumour;
      }
    }
  }
}

Task<> Nodes::WaitUntil(std::function<bool()> done, std::string what, const StopRequest& stop) {
  const Milliseconds deadline = loop_.now() + kPatience;
  for (Milliseconds pause = kShortestPoll;; pause = std::min(2 * pause, kLongestPoll)) {
    co_await Survey();
    if (done()) co_return;
    if (loop_.now() > deadline) throw Error("waited a minute in vain for " + what);
    stop.ThrowIfRequested();
    co_await Sleep(loop_, pause);
  }
}

Task<> Nodes::WaitForAgreement(const StopRequest& stop) {
  return WaitUntil([this] { return Dissenter() == nullptr; }, "the nodes to agree", stop);
}

const Node* Nodes::Dissenter() {
  const SlotMap owners = Owners();
  const std::vector<Node*> all = All();
  for (const Node* node : all) {
    const auto knows = [node](const Node* other) {
      return !other->failure.empty() || node->view.Find(other->id()) != nullptr;
    };
    if (!node->failure.empty()) continue;
    if (!std::ranges::all_of(all, knows) || OwnersIn(node->view, ids_) != owners) return node;
  }
  return nullptr;
}

Node* Nodes::Find(const std::string& id) {
  const auto found = nodes_.find(id);
  return found == nodes_.end() ? nullptr : &found->second;
}

Node& Nodes::OfShard(ShardId shard) {
  for (Node* node : All()) {
    if (node->self.is_primary() && ShardOf(*node) == shard) return *node;
  }
  throw Error("shard " + std::to_string(shard) + " is no longer a primary");
}

std::vector<Node*> Nodes::All() {
  std::vector<Node*> all;
  all.reserve(nodes_.size());
  for (auto& entry : nodes_) all.push_back(&entry.second);
  return all;
}

std::vector<Node*> Nodes::Primaries() {
  std::vector<Node*> primaries = All();
  std::erase_if(primaries, [](const Node* node) {
    return !node->self.is_primary() || (!node->failure.empty() && node->self.slots.none());
  });
  return primaries;
}

std::vector<Node*> Nodes::ReplicasOf(const Node& primary) {
  std::vector<Node*> replicas = All();
  std::erase_if(replicas, [&](const Node* node) { return node->self.primary_id != primary.id(); });
  return replicas;
}

ShardId Nodes::ShardWith(const std::string& id) {
  const Node* node = Find(id);
  if (node != nullptr && !node->self.is_primary()) node = Find(node->self.primary_id);
  return std::ranges::count(Primaries(), node) > 0 ? ShardOf(*node) : kNoShard;
}

SlotMap Nodes::Owners() {
  std::vector<const ClusterNode*> claims;
  for (const Node* node : Primaries()) claims.push_back(&node->self);
  SlotMap map;
  ApplyClaims(claims, ids_, map);
  return map;
}

}  // namespace keyway
