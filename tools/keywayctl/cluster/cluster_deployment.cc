#include "tools/keywayctl/cluster/cluster_deployment.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/topology/peers.h"
#include "tools/keywayctl/cluster/cluster_mover.h"
#include "tools/keywayctl/cluster/cluster_plan.h"
#include "tools/keywayctl/cluster/membership.h"

namespace keyway {
namespace {

Task<ShardState> Describe(Nodes& nodes, const Node& node) {
  ShardState shard{.id = nodes.ShardOf(node),
                   .address = node.self.address,
                   .primary = node.self.address,
                   .failure = node.failure};
  for (const Node* replica : nodes.ReplicasOf(node)) {
    shard.replicas.push_back(replica->self.address);
  }
  if (!node.failure.empty()) co_return shard;
  const Reply info = co_await node.server().Call("INFO", "memory", "keyspace");
  shard.ReadInfo(info.text);
  co_return shard;
}

SlotSet MarkedSlots(Nodes& nodes) {
  SlotSet slots;
  for (const Node* node : nodes.Primaries()) {
    for (const auto& mark : node->self.migrating) slots.set(mark.first);
    for (const auto& mark : node->self.importing) slots.set(mark.first);
  }
  return slots;
}

std::optional<OpenPlan> DescribeOpenPlan(Nodes& nodes, const std::optional<ClusterPlan>& stored) {
  OpenPlan open;
  open.rest.transfers = HalfMoved(nodes);
  if (!stored && open.rest.transfers.empty()) return std::nullopt;
  for (const Transfer& transfer : open.rest.transfers) open.in_transit |= transfer.slots;
  if (open.in_transit.any()) {
    open.step = fmt::format("{} slots are half moved", open.in_transit.count());
  }
  const ClusterPlan plan = stored.value_or(ClusterPlan());
  open.admin = plan.admin;
  open.rest.summary = plan.summary;
  open.rest.transfers = Remaining(nodes, plan);
  for (const Node* node : nodes.Primaries()) {
    if (std::ranges::count(plan.leaving, node->id()) > 0) {
      open.rest.leaving.push_back(nodes.ShardOf(*node));
    }
  }
  return open;
}

class ClusterDeployment final : public Deployment {
 public:
  ClusterDeployment(Loop& loop, const Config& config) : nodes_(loop, config) {}

  // Of two admins, the one who connected later gives way.
  Task<> Lock(bool take_over) override {
    const std::string name = std::string(kMoverNamePrefix) + AdminName();
    nodes_.set_client_name(name);
    co_await nodes_.Survey();
    for (const Node* node : nodes_.Primaries()) {
      if (!node->failure.empty()) continue;
      const std::vector<Peer> peers = co_await ListPeers(node->server());
      for (const Peer& peer : peers) {
        if (!peer.is_mover() || peer.name == name) continue;
        if (take_over) {
          co_await node->server().Call("CLIENT", "KILL", "ID", peer.id);
        } else if (peer.id < node->server().hello().Field("id").integer) {
          const std::optional<ClusterPlan> plan = co_await LoadPlan(nodes_);
          throw Error(fmt::format("{} is at work{}; wait, or pass --take-over",
                                  Printable(peer.name.substr(kMoverNamePrefix.size())),
                                  plan ? ": " + plan->summary : ""));
        }
      }
    }
  }

  Task<DeploymentState> Read() override {
    co_await nodes_.Survey();
    plan_ = co_await LoadPlan(nodes_);
    DeploymentState state;
    state.cluster = true;
    state.slots = nodes_.Owners();
    for (const Node* node : nodes_.Primaries()) {
      state.shards.push_back(co_await Describe(nodes_, *node));
      state.epoch = std::max(state.epoch, node->self.config_epoch);
    }
    std::ranges::sort(state.shards, {}, &ShardState::id);
    if (const Node* node = nodes_.Dissenter()) {
      state.faults.push_back(node->name() + " disagrees with the others about nodes or slots");
    }
    state.open_plan = DescribeOpenPlan(nodes_, plan_);
    SlotSet stuck = MarkedSlots(nodes_);
    if (state.open_plan) stuck &= ~state.open_plan->in_transit;
    if (stuck.any()) {
      state.faults.push_back("slots " + FormatSlots(stuck) +
                             " are marked as moving, but no primary is at the other end; CLUSTER "
                             "SETSLOT clears a mark");
    }
    co_return state;
  }

  Task<std::vector<ShardState>> Inspect(std::vector<Address> servers) override {
    std::vector<ShardState> joining;
    for (const Address& server : servers) {
      const Node node = co_await OpenNewcomer(nodes_, server);
      ShardState shard = co_await Describe(nodes_, node);
      shard.address = server;
      shard.primary = server;
      if (std::ranges::count(joining, shard.id, &ShardState::id) > 0) {
        throw UsageError(server.ToString() + " is given twice, under two names");
      }
      joining.push_back(shard);
    }
    co_return joining;
  }

  Task<> Check(const Plan& plan, const MoveOptions& /*options*/) override {
    if (const SlotSet unowned = nodes_.Owners().SlotsOf(kNoShard); unowned.any()) {
      throw Error("no node owns slots " + FormatSlots(unowned));
    }
    for (const Node* node : nodes_.Primaries()) {
      if (!node->failure.empty()) throw Error("every primary must answer: " + node->failure);
    }
    for (const ShardState& shard : plan.joining) {
      for (const Address& replica : shard.replicas) co_await OpenNewcomer(nodes_, replica);
    }
  }

  Task<> Execute(const Plan& plan, const MoveOptions& options, Progress& progress) override {
    ClusterMover mover(nodes_, std::nullopt, options, progress);
    co_await mover.Execute(plan);
  }

  Task<> Resume(const MoveOptions& options, Progress& progress) override {
    ClusterMover mover(nodes_, plan_, options, progress);
    co_await mover.Resume();
  }

  Task<> Abort(const MoveOptions& options, Progress& progress) override {
    ClusterMover mover(nodes_, plan_, options, progress);
    co_await mover.Abort();
  }

  Task<Address> Failover(ShardId shard) override {
    return PromoteReplica(nodes_, nodes_.OfShard(shard));
  }

 private:
  Nodes nodes_;
  std::optional<ClusterPlan> plan_;
};

}  // namespace

std::unique_ptr<Deployment> OpenCluster(Loop& loop, const Config& config) {
  return std::make_unique<ClusterDeployment>(loop, config);
}

}  // namespace keyway
