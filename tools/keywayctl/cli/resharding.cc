// The commands that make, finish or give up a plan.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/base/text.h"
#include "tools/keywayctl/cli/commands.h"
#include "tools/keywayctl/cli/plan_table.h"
#include "tools/keywayctl/copy/checks.h"
#include "tools/keywayctl/output/progress_printer.h"
#include "tools/keywayctl/planner/planner.h"

namespace keyway::command {
namespace {

using Among = AdminSession::Among;

constexpr double kHeaviestWeight = 1e6;

std::vector<ShardId> ShardsExcept(const DeploymentState& state,
                                  const std::vector<ShardId>& others) {
  std::vector<ShardId> shards;
  for (const ShardState& shard : state.shards) {
    if (!Contains(others, shard.id)) shards.push_back(shard.id);
  }
  return shards;
}

std::map<ShardId, double> StoredWeights(const DeploymentState& state) {
  std::map<ShardId, double> weights;
  for (const ShardState& shard : state.shards) weights[shard.id] = shard.weight;
  return weights;
}

// One for each transfer.
Task<std::vector<Load>> Estimate(AdminSession& session, const Plan& plan) {
  std::vector<Load> estimates;
  ShardId sampled = kNoShard;
  SlotLoads loads;
  for (const Transfer& transfer : plan.transfers) {
    if (std::exchange(sampled, transfer.source) != transfer.source) {
      loads = co_await session.inspector.Sample(session.state.ShardWith(transfer.source));
    }
    estimates.push_back(loads.Sum(transfer.slots));
  }
  co_return estimates;
}

// Shows the plan, and returns the sum of its estimates.
Load Present(AdminSession& session, const Plan& plan, std::span<const Load> estimates) {
  Load total;
  for (const Load& load : estimates) {
    total.keys += load.keys;
    total.bytes += load.bytes;
  }
  ShowPlan(session.output, session.state, plan, estimates);
  session.output.Print(fmt::format("To move: {}, with about {} and {}.",
                                   FormatCount(CountSlots(plan), "slot"),
                                   FormatCount(total.keys, "key"), FormatBytes(total.bytes)));
  if (!plan.weights.empty()) session.output.Print("The new weights will be stored.");
  return total;
}

void CheckRoomOnTargets(const DeploymentState& state, const Plan& plan,
                        std::span<const Load> estimates) {
  std::map<ShardId, int64_t> arriving;
  for (size_t i = 0; i < estimates.size(); ++i) {
    arriving[plan.transfers[i].target] += estimates[i].bytes;
  }
  for (const auto& [target, bytes] : arriving) CheckRoom(state.ShardWith(target, plan), bytes);
}

Task<> Carry(AdminSession& session, const Plan& plan) {
  if (plan.empty()) {
    ShowPlan(session.output, session.state, plan, {});
    session.output.Conclude("Nothing to do.");
    co_return;
  }
  const std::vector<Load> estimates = co_await Estimate(session, plan);
  const Load total = Present(session, plan, estimates);
  co_await session.deployment->Check(plan, session.arguments.move);
  if (!session.arguments.move.allow_low_memory) CheckRoomOnTargets(session.state, plan, estimates);
  const bool confirmed = co_await session.Confirm();
  if (!confirmed) co_return;
  ProgressPrinter progress(session.loop, session.output, CountSlots(plan), total.keys);
  co_await session.deployment->Execute(plan, session.arguments.move, progress);
  progress.Conclude();
}

Task<> Begin(AdminSession& session) {
  co_await session.LockAndRead();
  session.RequireNoOpenPlan();
}

Task<Plan> PlanJoining(AdminSession& session, const std::vector<Address>& servers) {
  Plan plan;
  plan.summary = "add " + Cell::Servers(servers).text;
  plan.joining = co_await session.deployment->Inspect(servers);
  std::map<ShardId, double> weights = StoredWeights(session.state);
  for (const ShardState& shard : plan.joining) weights[shard.id] = 1;
  plan.transfers = PlanByWeight(session.state.slots, weights);
  co_return plan;
}

Plan PlanLeaving(const DeploymentState& state, const std::vector<ShardId>& leaving) {
  const std::vector<ShardId> staying = ShardsExcept(state, leaving);
  if (staying.empty()) throw UsageError("at least one shard must stay");
  std::vector<Address> servers;
  servers.reserve(leaving.size());
  for (const ShardId shard : leaving) servers.push_back(state.ShardWith(shard).address);
  return {.transfers = PlanDrain(state.slots, staying),
          .leaving = leaving,
          .summary = "remove " + Cell::Servers(servers).text};
}

// The spares in order, and then the config's shards that have been removed.
Task<Plan> PlanScaleOut(AdminSession& session, size_t missing) {
  std::vector<Address> candidates = session.config.spares;
  const std::vector<Address>& seeds =
      session.state.cluster ? session.config.cluster : session.config.shards;
  candidates.insert(candidates.end(), seeds.begin(), seeds.end());
  std::vector<Address> idle;
  for (const Address& server : candidates) {
    const ShardState* member = co_await session.FindServer(server, Among::kAllServers);
    if (member == nullptr && std::ranges::count(idle, server) == 0) idle.push_back(server);
    if (idle.size() == missing) co_return co_await PlanJoining(session, idle);
  }
  throw UsageError(fmt::format("that takes {}, and the config's `spares` has {} left",
                               FormatCount(static_cast<int64_t>(missing), "more server"),
                               idle.size()));
}

// The spares from the last, and then the other shards from the last.
Task<Plan> PlanScaleIn(AdminSession& session, size_t excess) {
  std::vector<ShardId> spares;
  for (const Address& server : session.config.spares) {
    const ShardState* member = co_await session.FindServer(server, Among::kPrimaries);
    if (member != nullptr && !Contains(spares, member->id)) spares.push_back(member->id);
  }
  std::vector<ShardId> order = ShardsExcept(session.state, spares);
  order.insert(order.end(), spares.begin(), spares.end());
  order.erase(order.begin(), order.end() - static_cast<ptrdiff_t>(excess));
  co_return PlanLeaving(session.state, order);
}

Task<std::map<ShardId, double>> ChooseWeights(AdminSession& session, bool equal) {
  std::map<ShardId, double> weights = StoredWeights(session.state);
  for (auto& entry : weights) entry.second = equal ? 1 : entry.second;
  for (const std::string& pair : session.arguments.weights) {
    const size_t equals = pair.rfind('=');
    const double weight = ParseNumber<double>(pair.substr(equals + 1)).value_or(-1);
    const bool valid = equals != std::string::npos && weight >= 0 && weight <= kHeaviestWeight;
    if (!valid) throw UsageError("--weight: expected ADDR=N, with N from 0 to 1000000");
    const ShardState* shard = co_await session.FindShard(pair.substr(0, equals));
    weights[shard->id] = weight;
  }
  if (std::ranges::all_of(weights, [](const auto& entry) { return entry.second == 0; })) {
    throw UsageError("--weight: at least one shard needs a weight above 0");
  }
  co_return weights;
}

Task<std::vector<Transfer>> EvenOutMemory(AdminSession& session) {
  const DeploymentState& state = session.state;
  std::vector<int64_t> bytes(kSlotCount);
  for (const ShardState& shard : state.shards) {
    const SlotLoads loads = co_await session.inspector.Measure(shard);
    for (Slot slot = 0; slot < kSlotCount; ++slot) {
      if (state.slots.OwnerOf(slot) != shard.id) continue;
      bytes[slot] = static_cast<int64_t>(loads.bytes[slot]);
    }
  }
  co_return PlanByMemory(state.slots, ShardsExcept(state, {}), bytes);
}

// Null, after saying so, if there is none.
Task<const Plan*> FindOpenPlan(AdminSession& session) {
  co_await session.LockAndRead();
  if (!session.state.open_plan) {
    session.output.Conclude("No plan is open.");
    co_return nullptr;
  }
  session.output.Print("Open plan: " + Printable(session.state.open_plan->rest.summary));
  co_return &session.state.open_plan->rest;
}

}  // namespace

Task<> Add(AdminSession& session) {
  const std::vector<Address> servers = ParseAddresses(session.arguments.servers);
  const std::vector<Address> replicas = ParseAddresses(session.arguments.replicas);
  if (servers.empty()) throw UsageError("add: expected at least one address");
  if (!replicas.empty() && session.config.cluster.empty()) {
    throw UsageError("--replica is for a cluster; give a plain shard its replicas with REPLICAOF");
  }
  co_await Begin(session);
  std::vector<Address> all = servers;
  all.insert(all.end(), replicas.begin(), replicas.end());
  for (const Address& server : all) {
    if (std::ranges::count(all, server) > 1) {
      throw UsageError(server.ToString() + " is given twice");
    }
    const ShardState* member = co_await session.FindServer(server, Among::kAllServers);
    if (member == nullptr) continue;
    throw Error(fmt::format("{} is part of shard {} already; `keywayctl rebalance` evens out slots",
                            server.ToString(), member->id));
  }
  Plan plan = co_await PlanJoining(session, servers);
  for (size_t i = 0; i < replicas.size(); ++i) {
    plan.joining[i % servers.size()].replicas.push_back(replicas[i]);
  }
  co_await Carry(session, plan);
}

Task<> Remove(AdminSession& session) {
  co_await Begin(session);
  std::vector<ShardId> leaving;
  for (const std::string& text : session.arguments.servers) {
    const ShardState* shard = co_await session.FindShard(text);
    if (!Contains(leaving, shard->id)) leaving.push_back(shard->id);
  }
  const Plan plan = PlanLeaving(session.state, leaving);
  co_await Carry(session, plan);
}

Task<> Scale(AdminSession& session) {
  co_await Begin(session);
  const size_t present = session.state.shards.size();
  const auto wanted = static_cast<size_t>(session.arguments.shard_count);
  Plan plan;
  if (wanted > present) plan = co_await PlanScaleOut(session, wanted - present);
  if (wanted < present) plan = co_await PlanScaleIn(session, present - wanted);
  co_await Carry(session, plan);
}

Task<> Move(AdminSession& session) {
  const SlotSet slots = ParseSlots(session.arguments.subject).value_or(SlotSet());
  if (slots.none()) {
    throw UsageError(fmt::format("'{}' is not a range of slots: expected FIRST-LAST, within 0-{}",
                                 Printable(session.arguments.subject), kSlotCount - 1));
  }
  co_await Begin(session);
  const ShardState* target = co_await session.FindShard(session.arguments.target);
  Plan plan;
  plan.transfers = PlanMove(session.state.slots, slots, target->id);
  plan.summary = fmt::format("move {} to {}", RangesCell(slots).text, target->address.ToString());
  co_await Carry(session, plan);
}

Task<> Rebalance(AdminSession& session) {
  const Arguments& arguments = session.arguments;
  const std::string implied = arguments.weights.empty() ? "count" : "weight";
  const std::string measure = arguments.measure.empty() ? implied : arguments.measure;
  if (measure != "weight" && !arguments.weights.empty()) {
    throw UsageError("--weight does not go with --by " + measure);
  }
  co_await Begin(session);
  Plan plan;
  if (measure == "memory") {
    plan.transfers = co_await EvenOutMemory(session);
  } else {
    const std::map<ShardId, double> weights = co_await ChooseWeights(session, measure == "count");
    plan.transfers = PlanByWeight(session.state.slots, weights);
    if (!session.state.cluster && weights != StoredWeights(session.state)) plan.weights = weights;
  }
  plan.summary = "rebalance by " + measure;
  co_await Carry(session, plan);
}

Task<> Resume(AdminSession& session) {
  const Plan* plan = co_await FindOpenPlan(session);
  if (plan == nullptr) co_return;
  const std::vector<Load> estimates = co_await Estimate(session, *plan);
  const Load total = Present(session, *plan, estimates);
  const bool confirmed = co_await session.Confirm();
  if (!confirmed) co_return;
  ProgressPrinter progress(session.loop, session.output, CountSlots(*plan), total.keys);
  co_await session.deployment->Resume(session.arguments.move, progress);
  progress.Conclude();
}

Task<> Abort(AdminSession& session) {
  const Plan* plan = co_await FindOpenPlan(session);
  if (plan == nullptr) co_return;
  ShowPlan(session.output, session.state, *plan, {});
  session.output.Print("This will be given up. Slots that have moved stay where they are now.");
  const bool confirmed = co_await session.Confirm();
  if (!confirmed) co_return;
  ProgressPrinter progress(session.loop, session.output);
  co_await session.deployment->Abort(session.arguments.move, progress);
  session.output.Conclude("The plan is given up.");
}

}  // namespace keyway::command
