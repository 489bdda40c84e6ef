#include "tools/keywayctl/cluster/cluster_mover.h"

#include <fmt/core.h>

#include <exception>
#include <map>

#include "common/topology/provision.h"
#include "common/topology/server_info.h"
#include "tools/keywayctl/base/deployment.h"
#include "tools/keywayctl/cluster/membership.h"

namespace keyway {
namespace {

// While it is on, a primary that loses its last slot becomes a replica, and copies the whole
// target.
constexpr std::string_view kReplicaMigration = "cluster-allow-replica-migration";

}  // namespace

Task<> ClusterMover::Execute(const Plan& plan) {
  co_await Join(nodes_, plan.joining, options_.stop, progress_);
  plan_.summary = plan.summary;
  for (const Transfer& transfer : plan.transfers) {
    plan_.gains[nodes_.OfShard(transfer.target).id()] |= transfer.slots;
  }
  for (const ShardId shard : plan.leaving) {
    const Node& primary = nodes_.OfShard(shard);
    for (const Node* replica : nodes_.ReplicasOf(primary)) plan_.leaving.push_back(replica->id());
    plan_.leaving.push_back(primary.id());
  }
  co_await Open();
  co_await Attempt(Finish());
}

Task<> ClusterMover::Resume() {
  co_await Attempt(Settle());
  co_await Attempt(Finish());
}

Task<> ClusterMover::Abort() {
  co_await Attempt(Settle());
  co_await AllowReplicaMigration(true);
  co_await ErasePlan(nodes_);
}

// If it fails with no plan stored, no later admin would know whose setting is off.
Task<> ClusterMover::Attempt(Task<> work) {
  std::exception_ptr failure;
  try {
    co_await work;
    co_return;
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (!stored_) co_await AllowReplicaMigration(true);
  std::rethrow_exception(failure);
}

// The plan says whose setting is off before it is, so that any later admin can put it back.
Task<> ClusterMover::Open() {
  plan_.admin = AdminName();
  SlotSet moving;
  for (const Transfer& transfer : Remaining(nodes_, plan_)) moving |= transfer.slots;
  for (const Node* node : nodes_.Primaries()) {
    const bool drained = node->self.slots.any() && (node->self.slots & ~moving).none();
    if (!drained || !node->failure.empty()) continue;
    const std::string setting = co_await ReadSetting(node->server(), kReplicaMigration);
    if (setting == "yes") plan_.restrained.insert(node->id());
  }
  stored_ = co_await StorePlan(nodes_, plan_);
  if (!stored_) progress_.Warn("no node could store the plan; if it is interrupted, give it again");
  co_await AllowReplicaMigration(false);
}

// Brings to an end whatever an earlier mover left in flight. Clients have written to both ends of a
// half-moved slot, so that one goes forward.
Task<> ClusterMover::Settle() {
  co_await CancelAtomicMigrations(nodes_, options_.stop);
  co_await nodes_.Survey();
  co_await Open();  // only now, since a migration may have paused all writes
  co_await Move(HalfMoved(nodes_), true);
  co_await nodes_.WaitForAgreement(options_.stop);
}

Task<> ClusterMover::Finish() {
  for (const auto& gain : plan_.gains) {
    if (nodes_.ShardWith(gain.first) != kNoShard) continue;
    throw Error("the plan's target, node " + gain.first + ", is gone; run `keywayctl abort`");
  }
  const SlotSet skipped = co_await Move(Remaining(nodes_, plan_), false);
  if (skipped.any()) {
    throw Error(fmt::format(
        "slots {} stayed, since their big keys would stall both nodes while they move; shrink "
        "those keys and run `keywayctl resume`, pass it --allow-big-keys, or run `keywayctl abort`",
        FormatSlots(skipped)));
  }
  co_await AllowReplicaMigration(true);
  co_await Expel(nodes_, plan_.leaving, options_.stop, progress_);
  co_await ErasePlan(nodes_);
}

// Returns the slots that it left alone. Targets take turns, since each claims its slots with a new
// epoch that it picks by itself.
Task<SlotSet> ClusterMover::Move(std::vector<Transfer> transfers, bool half_moved) {
  std::map<ShardId, std::vector<Migration>> by_target;
  for (const Transfer& transfer : transfers) {
    by_target[transfer.target].push_back({nodes_, nodes_.OfShard(transfer.source),
                                          nodes_.OfShard(transfer.target), transfer.slots, options_,
                                          progress_});
  }
  SlotSet skipped;
  for (const auto& entry : by_target) {
    std::vector<Migration> key_by_key;
    for (const Migration& migration : entry.second) {
      co_await Prepare(migration);
      if (half_moved || !CanMigrateAtomically(migration.source, migration.target)) {
        key_by_key.push_back(migration);
        continue;
      }
      co_await MigrateAtomically(migration);
      co_await nodes_.WaitForAgreement(options_.stop);
    }
    if (key_by_key.empty()) continue;
    const SlotSet left = co_await MigrateKeys(key_by_key, half_moved || options_.allow_big_keys);
    skipped |= left;
    co_await nodes_.WaitForAgreement(options_.stop);
  }
  co_return skipped;
}

Task<> ClusterMover::Prepare(const Migration& migration) {
  const auto serving = [&] { return migration.source.serving && migration.target.serving; };
  if (!serving()) progress_.Step("waiting for the nodes to report cluster_state:ok");
  co_await nodes_.WaitUntil(serving, "cluster_state:ok", options_.stop);
  co_await CopyFunctions(migration.source.server(), migration.target.server(),
                         FunctionCopy::kMissing);
}

// A node that has restarted has its own setting again.
Task<> ClusterMover::AllowReplicaMigration(bool allowed) {
  const char* value = allowed ? "yes" : "no";
  for (const Node* node : nodes_.All()) {
    if (!plan_.restrained.contains(node->id()) || !node->failure.empty()) continue;
    co_await node->server().Try("CONFIG", "SET", kReplicaMigration, value);
  }
}

}  // namespace keyway
