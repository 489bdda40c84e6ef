// keywayctl's view of a Redis or Valkey Cluster.

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/topology/server_facts.h"
#include "tools/keywayctl/base/deployment.h"
#include "tools/keywayctl/base/peers.h"
#include "tools/keywayctl/cluster/cluster_plan.h"
#include "tools/keywayctl/cluster/membership.h"
#include "tools/keywayctl/cluster/migration.h"
#include "tools/keywayctl/copy/checks.h"
#include "tools/keywayctl/planner/planner.h"

namespace keyway {
namespace {

constexpr std::string_view kAdminPrefix = "keyway-admin:";
constexpr std::string_view kReplicaMigration = "cluster-allow-replica-migration";

[[noreturn]] void Refuse(std::string_view why) {
  throw UsageError("a cluster " + std::string(why));
}

Task<ShardState> Describe(Nodes& nodes, const Node& node) {
  ShardState shard{.id = nodes.ShardOf(node),
                   .address = node.self.address,
                   .primary = node.self.address,
                   .failure = node.failure};
  for (const Node* replica : nodes.ReplicasOf(node))
    shard.replicas.push_back(replica->self.address);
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

void Append(std::vector<Transfer>& transfers, const Transfer& more) {
  for (Transfer& transfer : transfers) {
    if (transfer.source != more.source || transfer.target != more.target) continue;
    transfer.slots |= more.slots;
    return;
  }
  transfers.push_back(more);
}

class ClusterDeployment final : public Deployment {
 public:
  ClusterDeployment(Loop& loop, const Config& config) : nodes_(loop, config) {}

  // Of two admins, the one who connected later gives way.
  Task<> Lock(bool take_over) override {
    nodes_.set_client_name(std::string(kAdminPrefix) + AdminName());
    co_await nodes_.Survey();
    for (const Node* node : nodes_.Primaries()) {
      if (!node->failure.empty()) continue;
      const std::vector<Peer> peers = co_await ListPeers(node->server());
      for (const Peer& peer : peers) {
        const std::string& name = peer.name;
        if (!name.starts_with(kAdminPrefix) || name.ends_with(AdminName())) continue;
        if (take_over) {
          co_await node->server().Call("CLIENT", "KILL", "ID", peer.id);
        } else if (peer.id < node->server().hello().Field("id").integer) {
          const std::optional<ClusterPlan> plan = co_await LoadPlan(nodes_);
          throw Error(fmt::format("{} is at work{}; wait, or pass --take-over",
                                  Printable(name.substr(kAdminPrefix.size())),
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
    state.open_plan = DescribeOpenPlan();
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

  Task<> Check(const Plan& plan, const MoveOptions& options) override {
    if (const SlotSet unowned = nodes_.Owners().SlotsOf(kNoShard); unowned.any()) {
      throw Error("no node owns slots " + FormatSlots(unowned));
    }
    std::map<ShardId, ShardState> shards;
    for (const Node* node : nodes_.Primaries()) {
      if (!node->failure.empty()) throw Error("every primary must answer: " + node->failure);
      const ShardState shard = co_await Describe(nodes_, *node);
      shards[shard.id] = shard;
    }
    for (const ShardState& shard : plan.joining) {
      shards[shard.id] = shard;
      for (const Address& replica : shard.replicas) co_await OpenNewcomer(nodes_, replica);
    }
    if (options.allow_low_memory) co_return;
    std::map<ShardId, uint64_t> arriving;
    for (const Transfer& transfer : plan.transfers) {
      const ShardState& source = shards.at(transfer.source);
      const std::vector<SlotCount> counts =
          co_await CountKeysBySlot(nodes_.OfShard(source.id).server(), transfer.slots);
      const int64_t key_bytes = source.MeanKeyBytes();
      for (const SlotCount& count : counts) arriving[transfer.target] += count.keys * key_bytes;
    }
    for (const auto& entry : arriving) CheckRoom(shards.at(entry.first), entry.second);
  }

  Task<> Execute(const Plan& plan, const MoveOptions& options, Progress& progress) override {
    co_await Join(nodes_, plan.joining, options.stop, progress);
    ClusterPlan stored{.summary = plan.summary, .admin = AdminName()};
    for (const Transfer& transfer : plan.transfers) {
      stored.gains[nodes_.OfShard(transfer.target).id()] |= transfer.slots;
    }
    for (const ShardId shard : plan.leaving) {
      const Node& primary = nodes_.OfShard(shard);
      for (const Node* replica : nodes_.ReplicasOf(primary))
        stored.leaving.push_back(replica->id());
      stored.leaving.push_back(primary.id());
    }
    const bool kept = co_await StorePlan(nodes_, stored);
    if (!kept) progress.Warn("no node could store the plan; if it is interrupted, give it again");
    plan_ = stored;
    co_await Finish(options, progress);
  }

  Task<> Resume(const MoveOptions& options, Progress& progress) override {
    co_await Settle(options, progress);
    co_await Finish(options, progress);
  }

  // Clients have written to both ends of a half-moved slot, so that one goes forward.
  Task<> Abort(const MoveOptions& options, Progress& progress) override {
    co_await Settle(options, progress);
    co_await ErasePlan(nodes_);
  }

  Task<Address> Failover(ShardId shard) override {
    return PromoteReplica(nodes_, nodes_.OfShard(shard));
  }

  Task<> Replace(ShardId /*shard*/, Address /*server*/, const MoveOptions& /*options*/) override {
    Refuse("replaces a lost node by a failover; `keywayctl failover` asks for one");
  }
  Task<> AddPin(Pin /*pin*/, const MoveOptions& /*options*/) override {
    Refuse("has no pins, since its nodes work out each key's slot; use hash tags");
  }
  Task<> RemovePin(Pin pin, const MoveOptions& options) override { return AddPin(pin, options); }
  Task<std::string> ExportMap() override { Refuse("keeps its own map, in each node's nodes.conf"); }
  Task<> ImportMap(std::string /*text*/, const MoveOptions& /*options*/) override {
    Refuse("keeps its own map, in each node's nodes.conf");
  }
  Task<std::vector<HistoryEntry>> History() override {
    Refuse("keeps no history; the proxies log each change that they see");
  }

 private:
  // The shard that a node is in now: it may have failed over.
  ShardId ShardWith(const std::string& id) {
    const Node* node = nodes_.Find(id);
    if (node != nullptr && !node->self.is_primary()) node = nodes_.Find(node->self.primary_id);
    const std::vector<Node*> primaries = nodes_.Primaries();
    return std::ranges::count(primaries, node) > 0 ? nodes_.ShardOf(*node) : kNoShard;
  }

  // By the marks on either end, whoever set them.
  std::vector<Transfer> HalfMoved() {
    const SlotMap owners = nodes_.Owners();
    std::map<Slot, std::pair<ShardId, ShardId>> routes;
    for (const Node* node : nodes_.Primaries()) {
      for (const auto& [slot, other] : node->self.migrating) {
        routes.try_emplace(slot, nodes_.ShardOf(*node), ShardWith(other));
      }
      for (const auto& [slot, other] : node->self.importing) {
        routes[slot] = {owners.OwnerOf(slot), nodes_.ShardOf(*node)};
      }
    }
    std::vector<Transfer> transfers;
    for (const auto& [slot, route] : routes) {
      if (route.first == kNoShard || route.second == kNoShard || route.first == route.second)
        continue;
      Append(transfers, {route.first, route.second, SlotSet().set(slot)});
    }
    return transfers;
  }

  // What the stored plan has yet to move, apart from `busy` slots.
  std::vector<Transfer> Remaining(const SlotSet& busy) {
    std::vector<Transfer> transfers;
    if (!plan_) return transfers;
    for (const auto& [id, slots] : plan_->gains) {
      const ShardId target = ShardWith(id);
      if (target == kNoShard) continue;
      for (const Transfer& transfer : PlanMove(nodes_.Owners(), slots & ~busy, target)) {
        Append(transfers, transfer);
      }
    }
    return transfers;
  }

  std::optional<OpenPlan> DescribeOpenPlan() {
    OpenPlan open;
    open.rest.transfers = HalfMoved();
    if (!plan_ && open.rest.transfers.empty()) return std::nullopt;
    for (const Transfer& transfer : open.rest.transfers) open.in_transit |= transfer.slots;
    if (open.in_transit.any())
      open.step = fmt::format("{} slots are half moved", open.in_transit.count());
    open.rest.summary = "finish half-moved slots";
    if (!plan_) return open;
    open.rest.summary = plan_->summary;
    open.admin = plan_->admin;
    for (const Transfer& transfer : Remaining(open.in_transit))
      Append(open.rest.transfers, transfer);
    for (const Node* node : nodes_.Primaries()) {
      if (std::ranges::count(plan_->leaving, node->id()) == 0) continue;
      open.rest.leaving.push_back(nodes_.ShardOf(*node));
    }
    return open;
  }

  // Brings to an end whatever an earlier mover left in flight.
  Task<> Settle(const MoveOptions& options, Progress& progress) {
    co_await CancelAtomicMigrations(nodes_, options.stop);
    co_await nodes_.Survey();
    for (const Transfer& transfer : HalfMoved()) co_await Move(transfer, true, options, progress);
    co_await nodes_.WaitForAgreement(options.stop);
  }

  Task<> Finish(const MoveOptions& options, Progress& progress) {
    if (!plan_) co_return;
    const ClusterPlan plan = *plan_;
    for (const auto& gain : plan.gains) {
      if (ShardWith(gain.first) != kNoShard) continue;
      throw Error("the plan's target, node " + gain.first + ", is gone; run `keywayctl abort`");
    }
    SlotSet skipped;
    for (const Transfer& transfer : Remaining({})) {
      const SlotSet left = co_await Move(transfer, false, options, progress);
      skipped |= left;
    }
    if (skipped.any()) {
      throw Error(fmt::format(
          "slots {} stayed, since their big keys would stall both nodes while they move; shrink "
          "those keys and run `keywayctl resume`, pass it --allow-big-keys, or run `keywayctl "
          "abort`",
          FormatSlots(skipped)));
    }
    co_await Expel(nodes_, plan.leaving, options.stop, progress);
    co_await ErasePlan(nodes_);
  }

  // Returns the slots that it left alone.
  Task<SlotSet> Move(Transfer transfer, bool half_moved, const MoveOptions& options,
                     Progress& progress) {
    Node& source = nodes_.OfShard(transfer.source);
    Node& target = nodes_.OfShard(transfer.target);
    const Migration migration{nodes_, source, target, options, progress};
    const auto serving = [&] { return source.serving && target.serving; };
    if (!serving()) progress.Step("waiting for the nodes to report cluster_state:ok");
    co_await nodes_.WaitUntil(serving, "cluster_state:ok", options.stop);
    const bool atomic = !half_moved && CanMigrateAtomically(source, target);
    progress.Step(fmt::format("moving {} slots from {} to {}, {}", transfer.slots.count(),
                              source.name(), target.name(), atomic ? "atomically" : "key by key"));
    co_await CopyFunctions(source.server(), target.server(), FunctionCopy::kMissing);
    // Otherwise a primary that loses its last slot becomes a replica, and copies the whole target.
    bool restrained = false;
    if ((source.self.slots & ~transfer.slots).none()) {
      const std::string setting = co_await ReadSetting(source.server(), kReplicaMigration);
      restrained = setting == "yes";
    }
    if (restrained) co_await source.server().Try("CONFIG", "SET", kReplicaMigration, "no");
    SlotSet skipped;
    std::exception_ptr failure;
    try {
      if (atomic) co_await MigrateAtomically(migration, transfer.slots);
      if (!atomic)
        skipped =
            co_await MigrateKeys(migration, transfer.slots, half_moved || options.allow_big_keys);
      co_await nodes_.WaitForAgreement(options.stop);
    } catch (const Error&) {
      failure = std::current_exception();
    }
    if (restrained) co_await source.server().Try("CONFIG", "SET", kReplicaMigration, "yes");
    if (failure) std::rethrow_exception(failure);
    co_return skipped;
  }

  Nodes nodes_;
  std::optional<ClusterPlan> plan_;
};

}  // namespace

std::unique_ptr<Deployment> OpenCluster(Loop& loop, const Config& config) {
  return std::make_unique<ClusterDeployment>(loop, config);
}

}  // namespace keyway
