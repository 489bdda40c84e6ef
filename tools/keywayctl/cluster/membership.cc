#include "tools/keywayctl/cluster/membership.h"

#include <algorithm>

#include "common/net/resolver.h"
#include "common/topology/provision.h"
#include "common/topology/server_info.h"
#include "tools/keywayctl/cluster/cluster_plan.h"

namespace keyway {
namespace {

constexpr Milliseconds kLoadingPoll{50};
// No redirect tells a proxy to stop publishing and listening on a node that has lost its slots. It
// finds out by polling, and until then the node must stay on the bus.
constexpr Milliseconds kFarewellTime{1500};
// Likewise, a proxy must find a new node, and listen there, before the node has slots.
constexpr Milliseconds kWelcomeTime{1000};

// CLUSTER MEET takes no name, and a node on its own does not know its IP address.
Task<> LearnIp(Loop& loop, Node& node) {
  const Address named{.host = node.self.ip, .port = node.self.address.port};
  const std::vector<sockaddr_storage> found = co_await Resolve(loop, named);
  const auto v4 = std::ranges::find(found, AF_INET, &sockaddr_storage::ss_family);
  node.self.ip = Address::Parse(FormatSocketAddress(v4 != found.end() ? *v4 : found.front())).host;
}

// Meeting every node takes a moment, where gossip would take seconds.
Task<Node*> Introduce(Nodes& nodes, Address address) {
  Node newcomer = co_await OpenNewcomer(nodes, address);
  co_await LearnIp(nodes.loop(), newcomer);
  for (Node* node : nodes.All()) {
    if (!node->failure.empty()) continue;
    co_await LearnIp(nodes.loop(), *node);
    const ClusterNode& member = node->self;
    co_await newcomer.server().Call("CLUSTER", "MEET", member.ip, member.address.port,
                                    member.bus_port);
  }
  co_return &nodes.Add(std::move(newcomer));
}

// A node that has just become a replica may be loading its new primary's keys. A hard reset gives
// it a new id, so that it can join again at once.
Task<> Reset(Loop& loop, const Node& node, const StopRequest& stop) {
  for (;;) {
    const Reply reply = co_await node.server().Try("CLUSTER", "RESET", "HARD");
    if (!reply.is_error()) break;
    if (!reply.text.starts_with("LOADING")) throw ServerError(node.self.address, reply.text);
    stop.ThrowIfRequested();
    co_await Sleep(loop, kLoadingPoll);
  }
  co_await node.server().Try("FUNCTION", "DELETE", kPlanLibrary);
}

}  // namespace

Task<Node> OpenNewcomer(Nodes& nodes, Address address) {
  const std::string name = address.ToString();
  if (address.is_sentinel() || address.is_unix()) {
    throw UsageError(name + " cannot join a cluster: give its host and port");
  }
  Node node = co_await nodes.Open(address);
  if (nodes.Find(node.id()) != nullptr) throw Error(name + " is in this cluster already");
  if (node.view.nodes.size() > 1 || node.self.slots.any()) {
    throw Error(name + " is part of another cluster; CLUSTER RESET takes it out of that");
  }
  const Reply keys = co_await node.server().Call("DBSIZE");
  if (keys.integer > 0) throw Error(name + " holds keys of its own");
  co_return node;
}

Task<> Join(Nodes& nodes, const std::vector<ShardState>& shards, const StopRequest& stop,
            Progress& progress) {
  const Node& donor = nodes.OfShard(nodes.Owners().OwnerOf(0));
  std::vector<std::pair<Node*, Node*>> replicas;  // and their primaries
  for (const ShardState& shard : shards) {
    progress.Step("taking in " + shard.address.ToString());
    Node* primary = co_await Introduce(nodes, shard.address);
    co_await CopyFunctions(donor.server(), primary->server(), FunctionCopy::kReplace);
    co_await CopyEventSetting(donor.server(), primary->server());
    for (const Address& address : shard.replicas) {
      Node* replica = co_await Introduce(nodes, address);
      co_await CopyEventSetting(donor.server(), replica->server());
      replicas.emplace_back(replica, primary);
    }
  }
  co_await nodes.WaitForAgreement(stop);
  for (const auto& pair : replicas) {
    progress.Step("making " + pair.first->name() + " a replica of " + pair.second->name());
    co_await pair.first->server().Call("CLUSTER", "REPLICATE", pair.second->id());
  }
  const auto known = [&] {
    return std::ranges::all_of(replicas, [&](const auto& pair) {
      return std::ranges::all_of(nodes.All(), [&](const Node* node) {
        const ClusterNode* replica = node->view.Find(pair.first->id());
        return !node->failure.empty() || (replica != nullptr && !replica->is_primary());
      });
    });
  };
  co_await nodes.WaitUntil(known, "every node to know the new replicas", stop);
  if (!shards.empty()) co_await Sleep(nodes.loop(), kWelcomeTime);
}

Task<> Expel(Nodes& nodes, std::vector<std::string> ids, const StopRequest& stop,
             Progress& progress) {
  for (const std::string& id : ids) {
    const Node* node = nodes.Find(id);
    if (node == nullptr) continue;
    if (node->self.slots.any()) throw Error(node->name() + " cannot leave: it still owns slots");
  }
  if (!ids.empty()) co_await Sleep(nodes.loop(), kFarewellTime);
  // A replica cannot forget its primary, so it leaves too.
  for (const Node* node : nodes.All()) {
    const bool orphaned = std::ranges::count(ids, node->self.primary_id) > 0;
    if (orphaned && std::ranges::count(ids, node->id()) == 0) ids.push_back(node->id());
  }
  for (const std::string& id : ids) {
    const Node* node = nodes.Find(id);
    if (node == nullptr) continue;
    progress.Step("letting go of " + node->name());
    if (node->failure.empty()) co_await Reset(nodes.loop(), *node, stop);
    nodes.Remove(id);
  }
  for (const Node* node : nodes.All()) {
    for (const std::string& id : ids) {
      if (!node->failure.empty()) continue;
      const Reply reply = co_await node->server().Try("CLUSTER", "FORGET", id);
      if (reply.is_error() && !reply.text.starts_with("ERR Unknown node")) {
        progress.Warn(node->name() + " did not forget node " + id + ": " + reply.text);
      }
    }
  }
}

Task<Address> PromoteReplica(Nodes& nodes, const Node& primary) {
  const Node* best = nullptr;
  int64_t best_offset = -1;
  for (const Node* replica : nodes.ReplicasOf(primary)) {
    if (!replica->failure.empty()) continue;
    const Reply info = co_await replica->server().Call("INFO", "replication");
    const int64_t offset = InfoNumber(info.text, "slave_repl_offset");
    if (offset <= best_offset) continue;
    best = replica;
    best_offset = offset;
  }
  if (best == nullptr) throw Error(primary.name() + " has no replica that answers");
  std::vector<std::string> manner;
  if (!primary.failure.empty()) manner.emplace_back("FORCE");
  co_await best->server().Call("CLUSTER", "FAILOVER", manner);
  const auto promoted = [&] { return best->self.is_primary() && nodes.Dissenter() == nullptr; };
  const StopRequest never;
  co_await nodes.WaitUntil(promoted, best->name() + " to take over", never);
  co_return best->self.address;
}

}  // namespace keyway
