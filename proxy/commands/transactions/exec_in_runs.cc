// Transactions that take more than one block on a shared link: those that watch keys or select a
// database, which need a private link, and those with commands that Keyway answers itself.

#include "proxy/backend/questions.h"
#include "proxy/commands/connection/connection.h"
#include "proxy/commands/transactions/exec.h"
#include "proxy/commands/transactions/transaction.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

bool StandsAlone(const Step& step) { return step.command->rule->in_multi == InMulti::kAlone; }

// Cuts the steps into runs, each of which but the last ends with a step that stands alone.
std::vector<Steps> CutIntoRuns(Steps steps) {
  std::vector<Steps> runs;
  do {
    const size_t size = std::ranges::find_if(steps, StandsAlone) - steps.begin();
    runs.push_back(steps.first(std::min(size + 1, steps.size())));
    steps = steps.subspan(runs.back().size());
  } while (!steps.empty());
  return runs;
}

// The error for a transaction that cannot be atomic in its keys, or "".
std::string CheckRuns(const Call& exec, Steps steps, const std::vector<Steps>& runs) {
  const WatchedKeys* watch = exec.session.watch.get();
  Placement placement = PlaceSteps(exec, steps);
  if (watch != nullptr) placement.Add(watch->first_key, watch->database);
  const bool may_split = watch == nullptr && exec.context().config->cross_slot == CrossSlot::kSplit;
  if (placement.crosses_slots() && !may_split) return placement.CrossSlotError();
  bool keys_seen = watch != nullptr;
  for (size_t i = 0; i < runs.size() && !may_split; ++i) {
    if (!PlaceSteps(exec, runs[i]).slot()) continue;
    if (keys_seen && i > 0) {
      return Discarded("'" + runs[i - 1].back().command->name +
                       "' spans shards, so it cannot run between commands with keys");
    }
    keys_seen = true;
  }
  return "";
}

Task<std::string> ExecOnPrivateLink(const Call& exec, Slot slot, MultiBlock block) {
  std::string answer;
  for (Itinerary itinerary(exec.router(), slot);; answer.clear()) {
    const Lease link = co_await BorrowAlong(exec.router(), itinerary, exec.session.links, answer);
    if (!link) co_return answer;
    NoteSending(exec.session, *link.get(), true);
    answer = co_await AskPrivately(exec.session, *link.get(), itinerary.asking(), block.bytes(),
                                   block.replies());
    const bool again = co_await itinerary.Retry(link->shard(), answer);
    if (!again) co_return ExecReply(answer);
  }
}

// Returns what EXEC would for the run's sent steps alone.
Task<std::string> ExecSentSteps(const Call& exec, Steps run) {
  Session& session = exec.session;
  if (!session.watch && std::ranges::none_of(run, &Step::is_sent)) co_return "*0\r\n";
  if (PlaceSteps(exec, run).crosses_slots()) co_return co_await ExecOnEachShard(exec, run);
  MultiBlock block = EncodeSteps(run);
  if (session.watch) co_return co_await ExecWatched(exec, std::move(block));
  const Slot slot = SlotOfSteps(exec, run);
  if (std::ranges::any_of(run, &Step::selects)) {
    co_return co_await ExecOnPrivateLink(exec, slot, std::move(block));
  }
  session.NoteWrite(exec.topology().slots.OwnerOf(slot));
  const std::string replies =
      co_await AskOwner(exec.router(), session.links, slot, block.Take(), block.replies());
  co_return ExecReply(replies);
}

}  // namespace

Task<std::string> ExecInRuns(const Call& exec, std::vector<Step> steps) {
  const std::vector<Steps> runs = CutIntoRuns(steps);
  if (std::string error = CheckRuns(exec, steps, runs); !error.empty()) co_return error;
  std::string reply = resp::ArrayHeader(steps.size());
  for (const Steps& run : runs) {
    const std::string answer = co_await ExecSentSteps(exec, run);
    const bool failed = IsError(answer) || IsNil(answer);
    if (failed && &run == runs.data()) co_return answer;
    std::string_view values = answer;
    if (!failed) TakeHeader(values);
    for (const Step& step : run) {
      if (step.is_sent()) {
        reply += failed ? values : TakeReply(values);
        if (!failed && step.selects()) SelectDatabase(exec, DatabaseAfter(exec.topology(), step));
      } else {
        const Call call = step.AsCall(exec);
        reply += co_await step.command->rule->errand(call);
      }
    }
  }
  co_return reply;
}

Task<std::string> AskPrivately(const Session& session, Link& link, bool asking, std::string request,
                               uint32_t replies) {
  const int home = link.profile().database;
  // A value may hold the word too. That costs only a SELECT that was not needed.
  const bool selects =
      session.database() != home || ToLower(request).find("select") != request.npos;
  if (session.database() != home) link.Send({resp::Encode("SELECT", session.database())}, {});
  Announce(link, asking);
  Future<std::string> answer = link.Ask(request, replies);
  if (selects) {
    const std::string restored = co_await link.Ask(resp::Encode("SELECT", home));
    if (IsError(restored)) link.Retire();
  }
  co_return co_await answer;
}

}  // namespace keyway
