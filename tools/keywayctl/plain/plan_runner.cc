#include "tools/keywayctl/plain/plan_runner.h"

#include <algorithm>
#include <exception>

#include "common/base/text.h"
#include "tools/keywayctl/plain/fence.h"
#include "tools/keywayctl/plain/mover.h"

namespace keyway {
namespace {

// Attempts in a row in which no slot changed its owner.
constexpr int kMaxFruitlessAttempts = 5;
constexpr Milliseconds kRetryPause{250};

// Returns the message of a failure that another attempt may get past, and rethrows any other.
std::string PassingFailure(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const ConnectionLost& error) {
    return error.what();
  } catch (const CopyVoided& error) {
    return error.what();
  } catch (const Superseded& error) {
    return error.what();
  } catch (const ServerError& error) {
    for (const char* code : {"READONLY ", "BUSY ", "LOADING "}) {
      if (error.reply.starts_with(code)) return error.what();
    }
    throw;
  }
}

}  // namespace

Task<> PlanRunner::Execute(const Plan& plan) {
  StoredMap next = map().Next();
  StoredPlan& stored = next.plan.emplace();
  stored.summary = plan.summary;
  stored.admin = keeper_.admin();
  stored.leaving = plan.leaving;
  stored.steps = plan.transfers;
  for (const ShardState& server : plan.joining) {
    co_await servers_.CopyFunctions(map().At(map().Decider()).address, server.address);
    stored.joining.push_back(server.id);
    next.shards.push_back({.id = server.id, .address = server.address});
  }
  std::ranges::sort(next.shards, {}, &Member::id);
  for (Member& member : next.shards) {
    if (plan.weights.contains(member.id)) member.weight = plan.weights.at(member.id);
  }
  next.Record(keeper_.admin(), "began: " + plan.summary);
  co_await keeper_.Commit(std::move(next));
  co_await Persist(Goal::kFinish, false);
}

Task<> PlanRunner::Persist(Goal goal, bool must_claim) {
  int fruitless = 0;
  for (bool is_retry = false;; is_retry = true) {
    const SlotMap owners = map().slots;
    std::exception_ptr failure;
    try {
      bool is_open = true;
      if (is_retry) is_open = co_await Reconnect();
      if (is_open) co_await Attempt(goal, must_claim || is_retry);
      co_return;
    } catch (const Error&) {
      failure = std::current_exception();
    }
    co_await LetGoOfHold();
    const std::string cause = PassingFailure(failure);
    fruitless = map().slots == owners ? fruitless + 1 : 1;
    if (fruitless == kMaxFruitlessAttempts) throw Error(cause);
    progress_.Warn(cause + "; trying again");
    co_await servers_.Sleep(kRetryPause * fruitless);
    options_.stop.ThrowIfRequested();
  }
}

Task<> PlanRunner::Attempt(Goal goal, bool must_claim) {
  if (must_claim) co_await Claim(goal);
  co_await keeper_.Spread();
  co_await ShutOutMovers(servers_, keeper_);
  if (map().move) co_await CloseMove(goal);
  std::vector<Transfer> steps = map().OpenPlan().steps;
  if (goal == Goal::kGiveUp) steps.clear();
  for (Transfer& step : steps) {
    step.slots &= map().slots.SlotsOf(step.source);
    if (step.slots.none()) continue;
    options_.stop.ThrowIfRequested();
    Mover mover(servers_, keeper_, options_, progress_, step);
    co_await mover.Run();
  }
  co_await ClosePlan(goal);
}

// A courtesy: the proxies would end the hold themselves, a little later.
Task<> PlanRunner::LetGoOfHold() {
  const MapPtr held = keeper_.map();
  if (!held->move || held->move->held.none()) co_return;
  try {
    const Servers::Session& session = keeper_.SessionOf(held->move->source);
    if (session.run_id != held->move->source_run_id ||
        session.client_id != held->move->mover_client_id) {
      co_return;
    }
    co_await keeper_.Commit(held->Next());
  } catch (const Error& error) {
    progress_.Warn(std::string("left the hold for the proxies to end: ") + error.what());
  }
}

// Returns whether the plan is still open.
Task<bool> PlanRunner::Reconnect() {
  std::vector<Address> shards;
  for (const Member& member : map().shards) shards.push_back(member.address);
  co_await keeper_.Survey(std::move(shards));
  std::string last_admin = map().history.empty() ? "someone else" : map().history.back().admin;
  if (map().plan) last_admin = map().OpenPlan().admin;
  if (last_admin != keeper_.admin()) throw Error(Printable(last_admin) + " has taken over");
  if (map().plan) co_return true;
  co_await keeper_.Settle();
  co_return false;
}

// Wins a new epoch, which ends any hold and leaves earlier movers unable to make another.
Task<> PlanRunner::Claim(Goal goal) {
  const std::string admin = map().OpenPlan().admin;
  co_await keeper_.Settle();
  if (!map().plan || map().OpenPlan().admin != admin) throw Superseded();
  if (keeper_.tracker().AwaitsTarget()) {
    keeper_.RequireAnswer(map().At(map().OpenMove().source).address);
    throw ConnectionLost("only the move's target can tell who owns its slots: " +
                         keeper_.FailureOf(map().At(map().OpenMove().target).address));
  }
  StoredMap next = map().Next();
  next.OpenPlan().admin = keeper_.admin();
  if (next.move) next.move->source_run_id.clear();
  if (admin != keeper_.admin()) {
    next.Record(keeper_.admin(), (goal == Goal::kFinish ? "resumed: " : "began to abort: ") +
                                     map().OpenPlan().summary);
  }
  co_await keeper_.Commit(std::move(next));
}

Task<> PlanRunner::CloseMove(Goal goal) {
  const StoredMove move = map().OpenMove();
  const bool can_abandon_target = goal == Goal::kGiveUp &&
                                  Contains(map().OpenPlan().joining, move.target) &&
                                  map().slots.SlotsOf(move.target).none();
  if (can_abandon_target && !keeper_.Answers(move.target)) {
    progress_.Warn(map().At(move.target).address.ToString() +
                   " does not answer; if it comes back with keys, they are unfinished copies");
    co_return;  // ClosePlan drops the move along with its target
  }
  co_await keeper_.Store(move.target);
  const Transfer step{move.source, move.target, move.slots};
  Mover mover(servers_, keeper_, options_, progress_, step);
  co_await mover.Close(goal == Goal::kGiveUp);
}

Task<> PlanRunner::ClosePlan(Goal goal) {
  const StoredPlan plan = map().OpenPlan();
  const bool had_pending_pin = map().HasPendingPin();
  StoredMap next = map().Next();
  next.ClosePlan();
  std::vector<Address> former;
  for (const ShardId shard : goal == Goal::kFinish ? plan.leaving : plan.joining) {
    if (map().slots.SlotsOf(shard).any()) continue;
    former.push_back(map().At(shard).address);
    std::erase_if(next.shards, [shard](const Member& member) { return member.id == shard; });
  }
  const bool finished = goal == Goal::kFinish && !had_pending_pin;
  next.Record(keeper_.admin(), (finished ? "finished: " : "aborted: ") + plan.summary);
  if (had_pending_pin) progress_.Warn("gave up the interrupted '" + Printable(plan.summary) + "'");
  co_await keeper_.Commit(std::move(next));
  co_await keeper_.Spread();
  co_await keeper_.Store(map().Decider());  // before anyone shuts the former one down
  co_await SeeOff(servers_, keeper_, std::move(former), options_, progress_);
}

Task<> SeeOff(Servers& servers, MapKeeper& keeper, std::vector<Address> former,
              const MoveOptions& options, Progress& progress) {
  Fence fence(servers, options, progress);
  for (const Address& server : former) {
    if (!keeper.FailureOf(server).empty()) continue;
    progress.Step("waiting for the proxies to leave " + server.ToString());
    co_await keeper.Store(server);
    co_await fence.Cover(server);
  }
  co_await fence.Enforce(Fence::kNoLinks);
}

}  // namespace keyway
