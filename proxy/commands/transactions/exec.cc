// Transactions that take more than one block on a shared link: those that watch keys or select a
// database, which need a private link, and those with commands that Keyway answers itself.

#include "proxy/backend/questions.h"
#include "proxy/commands/transactions/transaction.h"
#include "proxy/commands/transactions/watch.h"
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

Task<std::string> ExecOnPrivateLink(const Call& exec, Slot slot, std::string block,
                                    uint32_t replies) {
  std::string answer;
  for (Itinerary itinerary(exec.router(), slot);; answer.clear()) {
    const Lease link = co_await BorrowAlong(exec.router(), itinerary, exec.session.links, answer);
    if (!link) co_return answer;
    NoteSending(exec.session, *link.get(), true);
    answer = co_await AskPrivately(exec.session, *link.get(), itinerary.asking(), block, replies);
    const bool again = co_await itinerary.Retry(link->shard(), answer);
    if (!again) co_return answer;
  }
}

// Returns what EXEC would for the run's sent steps alone.
Task<std::string> ExecSentSteps(const Call& exec, Steps run) {
  Session& session = exec.session;
  if (!session.watch && std::ranges::none_of(run, &Step::is_sent)) co_return "*0\r\n";
  if (PlaceSteps(exec, run).crosses_slots()) co_return co_await ExecOnEachShard(exec, run);
  uint32_t replies = 0;
  const std::string block = EncodeBlock(run, replies);
  const Slot slot = SlotOfSteps(exec, run);
  std::string answer;
  if (session.watch) {
    answer = co_await ExecWatched(exec, block, replies);
  } else if (std::ranges::any_of(run,
                                 [](const Step& step) { return step.command->name == "select"; })) {
    answer = co_await ExecOnPrivateLink(exec, slot, block, replies);
  } else {
    session.NoteWrite(exec.topology().slots.OwnerOf(slot));
    answer = co_await AskOwner(exec.router(), session.links, slot, block, replies);
  }
  std::string storage;
  co_return std::string(ExecReply(answer, storage));
}

void ApplySelect(const Call& exec, const Step& step) {
  Profile profile = exec.session.profile();
  profile.database = DatabaseAfter(exec.topology(), step);
  exec.services.SetProfile(exec.session, profile, exec.session.replica_links != nullptr);
}

}  // namespace

Task<std::string> ExecInSteps(const Call& exec, std::vector<Step> steps) {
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
        if (!failed && step.command->name == "select") ApplySelect(exec, step);
      } else {
        const Call call = step.AsCall(exec);
        reply += co_await step.command->rule->errand(call);
      }
    }
  }
  co_return reply;
}

Task<std::string> AskPrivately(const Session& session, Link& link, bool asking, std::string block,
                               uint32_t replies) {
  const int home = link.profile().database;
  const bool selects = session.database() != home || ToLower(block).find("select") != block.npos;
  if (session.database() != home) link.Send({resp::Encode("SELECT", session.database())}, {});
  Announce(link, asking);
  Future<std::string> answer = link.Ask(block, replies);
  if (selects) {
    const std::string restored = co_await link.Ask(resp::Encode("SELECT", home));
    if (IsError(restored)) link.Retire();
  }
  co_return co_await answer;
}

}  // namespace keyway
