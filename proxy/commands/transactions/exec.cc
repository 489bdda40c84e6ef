// EXEC. Most transactions go out as one block on a shared link, like any other request.

#include "proxy/commands/transactions/exec.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/scripts/scripts.h"
#include "proxy/commands/transactions/transaction.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// Gives the client EXEC's reply, and then deletes itself.
class ExecReceiver final : public Receiver {
 public:
  explicit ExecReceiver(Session& session) : session_(session) {}
  Caller* caller() override { return &session_; }

  void OnReply(uint32_t tag, const Frame& replies) override {
    const std::unique_ptr<ExecReceiver> self(this);
    const std::string_view verdict = MultiBlock::Verdict(replies.bytes);
    if (IsError(verdict)) return session_.OnReply(tag, Frame(ExecReply(replies.bytes)));
    session_.OnReply(tag, replies.Part(verdict));
  }

 private:
  Session& session_;
};

// Does what the steps would have done first, had they come alone. Returns false if EXEC must wait.
bool Prepare(const Call& exec, Steps steps, Slot slot) {
  return std::ranges::all_of(steps, [&](const Step& step) {
    const Call call = step.AsCall(exec);
    if (!step.command->rule->runs_lua) return AnnounceUntracked(call);
    return PrepareScript(call, PlaceSteps(exec, Steps(&step, 1)).slot().value_or(slot));
  });
}

Outcome SendAsOneBlock(const Call& exec, Steps steps, Slot slot) {
  Session& session = exec.session;
  const Route route = exec.router().Find(session, slot, true);
  if (route.link == nullptr) return exec.WaitOrFail(route);
  if (CouldOvertake(exec, *route.link) && std::ranges::any_of(steps, &Step::publishes)) {
    return Outcome::kWait;
  }
  NoteSending(session, *route.link, true);
  if (exec.topology().cluster) session.GuardSlot(slot);
  const bool sealed =
      std::ranges::any_of(steps, [](const Step& step) { return step.command->rule->runs_lua; });
  const MultiBlock block = EncodeSteps(steps);
  route.link->Send({block.bytes()}, {new ExecReceiver(session), session.Expect(exec.command), slot,
                                     sealed, block.replies()});
  return Outcome::kTaken;
}

Task<std::string> ExecAsErrand(const Call& exec) {
  const std::unique_ptr<Transaction> transaction = std::move(exec.session.transaction);
  std::string reply = co_await ExecInRuns(exec, ReadSteps(exec, *transaction));
  exec.session.watch.reset();
  co_return reply;
}

Outcome TryExec(const Call& exec) {
  Session& session = exec.session;
  if (session.transaction->aborted) {
    return exec.Answer("-EXECABORT Transaction discarded because of previous errors.\r\n");
  }
  const std::vector<Step> steps = ReadSteps(exec, *session.transaction);
  const Placement placement = PlaceSteps(exec, steps);
  if (placement.pending()) return exec.WaitOrFail(exec.router().AwaitTopology(session));
  const Slot slot = placement.slot() ? *placement.slot() : SlotOfSteps(exec, steps);
  if (!Prepare(exec, steps, slot)) return Outcome::kWait;
  const bool plain = std::ranges::all_of(
      steps, [](const Step& step) { return step.is_sent() && !step.selects(); });
  if (plain && !session.watch && !placement.crosses_slots()) {
    if (placement.slot()) exec.context().stats.sampler.SeeKey(placement.first_key(), slot);
    return SendAsOneBlock(exec, steps, slot);
  }
  return RunThisErrand(exec, ExecAsErrand);
}

Outcome Exec(const Call& call) {
  Session& session = call.session;
  if (!session.transaction) return call.Answer("-ERR EXEC without MULTI\r\n");
  const Outcome outcome = TryExec(call);
  if (outcome == Outcome::kTaken && session.transaction) session.EndTransaction();
  return outcome;
}

constexpr std::array kExecRules = {
    Rule{"exec", Exec, nullptr, InMulti::kNow,
         "All keys, watched ones too, must share a slot, or nothing runs. A command that spans "
         "shards, such as DBSIZE, may come before or after those with keys, and is not atomic with "
         "them. A shard's refusal to queue a command, as when it is full, shows at EXEC."},
};

}  // namespace

Rules ExecRules() { return kExecRules; }

std::string ExecReply(std::string_view replies) {
  const std::string_view verdict = MultiBlock::Verdict(replies);
  if (verdict.end() == replies.end()) return std::string(verdict);
  return Discarded(verdict.substr(1, verdict.size() - 3));
}

}  // namespace keyway
