#include "tools/keywayctl/plain/plain_deployment.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/topology/provision.h"
#include "tools/keywayctl/copy/checks.h"
#include "tools/keywayctl/plain/admin_lock.h"
#include "tools/keywayctl/plain/failover.h"
#include "tools/keywayctl/plain/map_edits.h"
#include "tools/keywayctl/plain/plan_runner.h"

namespace keyway {
namespace {

OpenPlan DescribePlan(const StoredMap& map) {
  const StoredPlan& plan = map.OpenPlan();
  OpenPlan open{.admin = plan.admin};
  open.rest.summary = plan.summary;
  open.rest.leaving = plan.leaving;
  for (const Transfer& step : plan.steps) {
    const SlotSet left = step.slots & map.slots.SlotsOf(step.source);
    if (left.any()) open.rest.transfers.push_back({step.source, step.target, left});
  }
  if (!map.move) return open;
  const StoredMove& move = map.OpenMove();
  open.in_transit = move.slots;
  open.step = (move.slots & map.slots.SlotsOf(move.source)).any() ? "copying" : "cleaning up";
  if (move.held.any()) open.step = "holding";
  return open;
}

// After the highest in use, so that the first shard stays the first.
ShardId UnusedId(const StoredMap& map, const std::vector<ShardState>& joining) {
  for (int offset = 1; offset <= kMaxShards; ++offset) {
    const auto id = static_cast<ShardId>((map.shards.back().id + offset) % kMaxShards);
    if (map.Find(id) == nullptr && std::ranges::count(joining, id, &ShardState::id) == 0) return id;
  }
  throw Error(fmt::format("there can be at most {} shards", kMaxShards));
}

}  // namespace

Task<> PlainDeployment::Lock(bool take_over) {
  is_locked_ = true;
  servers_.ActAsMover();
  co_await Survey();
  if (!take_over) {
    co_await RequireNoOtherAdmin(servers_, keeper_, MeetingPoint(config_.shards.front()));
  }
}

Task<DeploymentState> PlainDeployment::Read() {
  if (!is_surveyed_) co_await Survey();
  if (!keeper_.map()) co_await MakeFirstMap();
  const MapPtr map = KnownMap();
  DeploymentState state;
  state.slots = map->slots;
  state.pins = map->pins;
  state.stored = keeper_.map();
  if (state.stored) state.epoch = map->epoch;
  if (map->plan) state.open_plan = DescribePlan(*map);
  if (misfit_) state.faults.emplace_back(misfit_->what());
  std::vector<Task<ShardState>> readings;
  for (const Member& member : map->shards) readings.push_back(ReadShard(member));
  for (Task<ShardState>& reading : readings) state.shards.push_back(co_await reading);
  is_surveyed_ = false;
  co_return state;
}

Task<std::vector<ShardState>> PlainDeployment::Inspect(std::vector<Address> servers) {
  std::vector<ShardState> joining;
  for (const Address& server : servers) {
    co_await Include(server);
    RequireNotMember(server, kNoShard);
    for (const ShardState& other : joining) RequireDifferent(server, other.address);
    const Member member{.id = UnusedId(*KnownMap(), joining), .address = server};
    joining.push_back(co_await ReadShard(member));
  }
  co_return joining;
}

Task<> PlainDeployment::Check(const Plan& plan, const MoveOptions& options) {
  if (misfit_) throw UsageError(*misfit_);
  const MapPtr map = KnownMap();
  keeper_.RequireAnswer(map->At(map->Decider()).address);
  std::map<ShardId, SlotSet> gains;
  for (const Transfer& transfer : plan.transfers) {
    options.stop.ThrowIfRequested();
    const auto source = co_await Dial(plan, transfer.source);
    const auto target = co_await Dial(plan, transfer.target);
    co_await CheckTarget(*source, *target);
    if (!options.allow_direct_clients) co_await CheckNoDirectWriters(*source);
    gains[transfer.target] |= transfer.slots;
  }
  for (const auto& gain : gains) {
    const auto target = co_await Dial(plan, gain.first);
    co_await CheckNoKeys(*target, gain.second, map->pins, options.stop);
  }
}

Task<> PlainDeployment::Execute(const Plan& plan, const MoveOptions& options, Progress& progress) {
  const Address first = RequireMap().shards.front().address;
  for (const ShardState& server : plan.joining) {
    co_await CopyEventSetting(*servers_.At(first).connection,
                              *servers_.At(server.address).connection);
  }
  PlanRunner runner(servers_, keeper_, options, progress);
  co_await runner.Execute(plan);
}

Task<> PlainDeployment::Resume(const MoveOptions& options, Progress& progress) {
  PlanRunner runner(servers_, keeper_, options, progress);
  co_await runner.Resume();
}

Task<> PlainDeployment::Abort(const MoveOptions& options, Progress& progress) {
  PlanRunner runner(servers_, keeper_, options, progress);
  co_await runner.Abort();
}

Task<> PlainDeployment::Replace(ShardId shard, Address server, const MoveOptions& options,
                                Progress& progress) {
  RequireMap();
  co_await Include(server);
  RequireNotMember(server, shard);
  co_await keeper_.Settle();
  MapEdits edits(servers_, keeper_, options, progress);
  co_await edits.Replace(shard, server);
}

Task<Address> PlainDeployment::Failover(ShardId shard) {
  const Address address = KnownMap()->At(shard).address;
  std::unique_ptr<Connection> primary;
  if (keeper_.FailureOf(address).empty()) primary = co_await servers_.Dial(address);
  co_return co_await FailOver(loop_, config_, address, primary.get());
}

Task<> PlainDeployment::ChangePin(Pin pin, bool lift, const MoveOptions& options,
                                  Progress& progress) {
  RequireMap();
  MapEdits edits(servers_, keeper_, options, progress);
  co_await edits.ChangePin(pin, lift);
}

Task<> PlainDeployment::ImportMap(StoredMap imported, const MoveOptions& options,
                                  Progress& progress) {
  servers_.ActAsMover();
  std::vector<Address> seeds = config_.shards;
  for (const Member& member : imported.shards) seeds.push_back(member.address);
  co_await keeper_.Survey(seeds);
  co_await RequireNoOtherAdmin(servers_, keeper_, MeetingPoint(imported.shards.front().address));
  MapEdits edits(servers_, keeper_, options, progress);
  co_await edits.Import(std::move(imported));
}

Task<> PlainDeployment::Survey() {
  co_await keeper_.Survey(config_.shards);
  is_surveyed_ = true;
  if (keeper_.map()) co_return;
  for (const Address& seed : config_.shards) {
    const std::string failure = keeper_.FailureOf(seed);
    if (!failure.empty()) throw Error("no shard that answers has a map, and " + failure);
  }
}

Task<> PlainDeployment::MakeFirstMap() {
  std::vector<Primary> seeds;
  for (const Address& seed : config_.shards) seeds.push_back(servers_.At(seed));
  misfit_.reset();
  try {
    proposed_ = co_await ProposeFirstMap(seeds, AdminName());
  } catch (const DataMisfits& error) {
    misfit_ = error;
    proposed_ = error.even_split;
  }
  if (!is_locked_ || misfit_) co_return;
  co_await StoreFirstMap(seeds, proposed_);
  co_await Survey();
  co_await keeper_.Settle();
}

MapPtr PlainDeployment::KnownMap() const { return keeper_.map() ? keeper_.map() : proposed_; }

const StoredMap& PlainDeployment::RequireMap() const {
  if (misfit_) throw UsageError(*misfit_);
  if (!keeper_.map()) throw Error("the shards have no map yet; a proxy makes it when it starts");
  return *keeper_.map();
}

// Where all admins look for each other.
Address PlainDeployment::MeetingPoint(const Address& without_map) const {
  if (!keeper_.map()) return without_map;
  for (const Member& member : keeper_.map()->shards) {
    if (keeper_.Answers(member.id)) return member.address;
  }
  return without_map;
}

Task<ShardState> PlainDeployment::ReadShard(Member member) {
  ShardState shard;
  shard.id = member.id;
  shard.address = member.address;
  shard.weight = member.weight;
  if (!member.address.is_sentinel()) shard.primary = member.address;
  try {
    keeper_.RequireAnswer(member.address);
    Connection& server = *servers_.At(member.address).connection;
    const Reply info = co_await server.Call("INFO", "memory", "keyspace", "replication");
    shard.primary = server.address();
    shard.replicas = OnlineReplicas(info.text, shard.primary);
    shard.ReadInfo(info.text);
  } catch (const Error& error) {
    shard.failure = error.what();
  }
  co_return shard;
}

// A server of the wrong kind is a refusal here, not a fault of the config.
Task<> PlainDeployment::Include(Address server) {
  try {
    co_await keeper_.Include(server);
  } catch (const UsageError& error) {
    throw Error(error.what());
  }
  if (!keeper_.map() && keeper_.tracker().newest()) {
    throw Error(server.ToString() + " belongs to another deployment");
  }
}

void PlainDeployment::RequireDifferent(const Address& server, const Address& other) const {
  if (server != other && (!keeper_.FailureOf(other).empty() ||
                          keeper_.SessionOf(server).run_id != keeper_.SessionOf(other).run_id)) {
    return;
  }
  throw Error(server.ToString() + " is the same server as shard " + other.ToString());
}

void PlainDeployment::RequireNotMember(const Address& server, ShardId except) const {
  const MapPtr map = KnownMap();
  for (const Member& member : map->shards) {
    if (member.id != except) RequireDifferent(server, member.address);
  }
}

Task<std::unique_ptr<Connection>> PlainDeployment::Dial(const Plan& plan, ShardId shard) {
  const auto joining = std::ranges::find(plan.joining, shard, &ShardState::id);
  const Address address =
      joining != plan.joining.end() ? joining->address : KnownMap()->At(shard).address;
  keeper_.RequireAnswer(address);
  return servers_.Dial(address);
}

}  // namespace keyway
