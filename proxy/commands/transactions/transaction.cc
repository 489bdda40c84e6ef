// MULTI and EXEC. Commands are queued here, and go out at EXEC as one block on a shared link.

#include "proxy/commands/transactions/transaction.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/connection/connection.h"
#include "proxy/commands/pubsub/publish.h"
#include "proxy/commands/scripts/scripts.h"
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
    std::string storage;
    const std::string_view reply = ExecReply(replies.bytes, storage);
    session_.OnReply(tag, storage.empty() ? replies.Part(reply) : Frame(reply));
  }

 private:
  Session& session_;
};

std::vector<Step> ReadSteps(const Call& exec, const Transaction& transaction) {
  std::vector<Step> steps;
  steps.reserve(transaction.commands.size());
  std::string_view rest = transaction.requests;
  for (const Command* command : transaction.commands) {
    const int database =
        steps.empty() ? exec.session.database() : DatabaseAfter(exec.topology(), steps.back());
    const char* start = rest.data();
    std::vector<std::string_view> args = TakeRequest(rest);
    steps.push_back({command, std::move(args), Frame({start, rest.data()}), database});
  }
  return steps;
}

bool Publishes(const Step& step) { return IsPublish(*step.command); }

// Does what the steps would have done first, had they come alone. Returns false if EXEC must wait.
bool Prepare(const Call& exec, Steps steps, Slot slot) {
  return std::ranges::all_of(steps, [&](const Step& step) {
    const Call call = step.AsCall(exec);
    return PrepareScript(call, slot) && AnnounceUntracked(call);
  });
}

Outcome SendAsOneBlock(const Call& exec, Steps steps, Slot slot) {
  Session& session = exec.session;
  const Route route = exec.router().Find(session, slot, true);
  if (route.link == nullptr) return exec.WaitOrFail(route);
  if (CouldOvertake(exec, *route.link) && std::ranges::any_of(steps, Publishes))
    return Outcome::kWait;
  NoteSending(session, *route.link, true);
  if (exec.topology().cluster) session.GuardSlot(slot);
  const bool sealed =
      std::ranges::any_of(steps, [](const Step& step) { return step.command->rule->runs_lua; });
  uint32_t replies = 0;
  const std::string block = EncodeBlock(steps, replies);
  route.link->Send(
      {block}, {new ExecReceiver(session), session.Expect(exec.command), slot, sealed, replies});
  return Outcome::kTaken;
}

Task<std::string> ExecAsErrand(const Call& exec) {
  const std::unique_ptr<Transaction> transaction = std::move(exec.session.transaction);
  std::string reply = co_await ExecInSteps(exec, ReadSteps(exec, *transaction));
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
      steps, [](const Step& step) { return step.is_sent() && step.command->name != "select"; });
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

Task<std::string> Multi(const Call& call) {
  if (call.session.transaction) co_return "-ERR MULTI calls can not be nested\r\n";
  call.session.transaction = std::make_unique<Transaction>();
  co_return std::string(resp::kOk);
}

Task<std::string> Discard(const Call& call) {
  if (!call.session.transaction) co_return "-ERR DISCARD without MULTI\r\n";
  call.session.EndTransaction();
  co_return std::string(resp::kOk);
}

constexpr std::array kTransactionRules = {
    Rule{"multi", AnswerLocally, Multi, InMulti::kNow},
    Rule{"discard", AnswerLocally, Discard, InMulti::kNow},
    Rule{"exec", Exec, nullptr, InMulti::kNow, nullptr,
         "All keys, watched ones too, must share a slot, or nothing runs. A command that spans "
         "shards, such as DBSIZE, may come before or after those with keys, and is not atomic with "
         "them. A shard's refusal to queue a command, as when it is full, shows at EXEC."},
};

// The error for a command that may not be queued, or "".
std::string CheckQueuing(const Call& call) {
  if (call.command.rule->in_multi == InMulti::kRefuse) return Refusal(call.command);
  if (IsPublish(call.command) && IsReservedChannel(call.args[1]))
    return std::string(kReservedChannel);
  if (std::string error = CheckScript(call); !error.empty()) return error;
  const size_t limit =
      std::min(call.context().config->limits.request_bytes,
               call.topology().facts.max_request_bytes / 2);  // servers count it twice
  if (call.session.transaction->requests.size() + call.wire.bytes.size() <= limit) return "";
  return resp::ErrorReply("ERR transaction of over " + std::to_string(limit) + " bytes");
}

}  // namespace

Rules TransactionRules() { return kTransactionRules; }

Outcome Enqueue(const Call& call) {
  Transaction& transaction = *call.session.transaction;
  if (const std::string error = CheckQueuing(call); !error.empty()) {
    transaction = {.aborted = true};
    return call.Answer(error);
  }
  if (!transaction.aborted) {
    transaction.requests += call.wire.bytes;
    transaction.commands.push_back(&call.command);
  }
  return call.Answer("+QUEUED\r\n");
}

int DatabaseAfter(const Topology& topology, const Step& step) {
  const bool selects =
      step.command->name == "select" && CheckDatabase(topology, step.args[1]).empty();
  return selects ? *ParseNumber<int>(step.args[1]) : step.database;
}

Placement PlaceSteps(const Call& exec, Steps steps) {
  Placement placement(exec.topology().pins);
  for (const Step& step : steps) {
    if (step.is_sent()) step.AsCall(exec).AddKeys(placement, step.database);
  }
  return placement;
}

Slot SlotOfSteps(const Call& exec, Steps steps) {
  if (const std::optional<Slot> slot = PlaceSteps(exec, steps).slot()) return *slot;
  const auto publish = std::ranges::find_if(steps, Publishes);
  return publish != steps.end() ? HashSlot(publish->args[1]) : AnySlot(exec);
}

std::string EncodeBlock(Steps steps, uint32_t& replies) {
  std::string block = "*1\r\n$5\r\nMULTI\r\n";
  replies = 2;
  for (const Step& step : steps) {
    if (!step.is_sent()) continue;
    block += step.wire.bytes;
    ++replies;
  }
  return block += "*1\r\n$4\r\nEXEC\r\n";
}

std::string_view ExecReply(std::string_view replies, std::string& storage) {
  while (replies[0] == '+' && replies.find('\n') + 1 < replies.size()) TakeReply(replies);
  if (!IsError(replies)) return replies;
  const std::string_view error = TakeReply(replies);
  if (replies.empty()) return error;
  return storage = Discarded(error.substr(1, error.size() - 3));
}

std::string Discarded(std::string_view cause) {
  return resp::ErrorReply("EXECABORT Transaction discarded because of: " + std::string(cause));
}

}  // namespace keyway
