// WATCH. A server forgets all of a connection's keys at EXEC, so each watcher has a private link.

#include "proxy/backend/questions.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/transactions/exec.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// Whether the watching link has seen every change to the keys, and can stand in for the session.
// A cluster node tells by itself, with a redirect, if it has lost the slot.
bool IsIntact(const Call& call, const WatchedKeys& watch) {
  if (watch.broken || !watch.link->ready()) return false;
  const Topology& topology = call.topology();
  const Profile& profile = watch.link->profile();
  const ShardId shard = watch.link->shard();
  return profile.protocol == call.session.protocol() &&
         profile.credentials == call.session.profile().credentials &&
         topology.pins.SlotOf(watch.first_key, watch.database) == watch.slot &&
         (topology.cluster || (topology.slots.OwnerOf(watch.slot) == shard &&
                               topology.Find(shard)->gained_at <= watch.ownership));
}

// Sends a block on the watching link, once its slot is not held. Returns "" if the watch broke.
Task<std::string> AskWatching(const Call& call, WatchedKeys& watch, std::string block,
                              uint32_t replies) {
  Itinerary itinerary(call.router(), watch.slot);
  const Shard* owner = co_await itinerary.Next(true);
  if (owner == nullptr) co_return itinerary.failure();
  if (!IsIntact(call, watch)) co_return "";
  Link& link = *watch.link.get();
  std::string answer = co_await AskPrivately(call.session, link, watch.asking, block, replies);
  if (!call.topology().cluster || !Redirect::Find(answer, watch.slot)) co_return answer;
  Suspect(call.context(), link.shard());
  co_return "";
}

Task<std::string> StartWatching(const Call& call, Slot slot) {
  std::string answer;
  for (Itinerary itinerary(call.router(), slot);; answer.clear()) {
    auto watch = std::make_unique<WatchedKeys>();
    watch->link = co_await BorrowAlong(call.router(), itinerary, call.session.links, answer);
    if (!watch->link) co_return answer;
    watch->first_key = call.args[1];
    watch->asking = itinerary.asking();
    watch->database = call.session.database();
    watch->slot = slot;
    watch->ownership = call.topology().ownership;
    answer = co_await AskPrivately(call.session, *watch->link.get(), watch->asking,
                                   std::string(call.wire.bytes), 1);
    const bool again = co_await itinerary.Retry(watch->link->shard(), answer);
    if (again) continue;
    if (!IsError(answer)) call.session.watch = std::move(watch);
    co_return answer;
  }
}

Task<std::string> WatchKeys(const Call& call) {
  WatchedKeys* watch = call.session.watch.get();
  Placement placement = call.Place();
  if (watch != nullptr) placement.Add(watch->first_key, watch->database);
  if (placement.crosses_slots()) co_return placement.CrossSlotError();
  if (watch == nullptr) co_return co_await StartWatching(call, *placement.slot());
  const std::string answer = co_await AskWatching(call, *watch, std::string(call.wire.bytes), 1);
  watch->broken |= answer != resp::kOk;
  co_return answer.empty() ? std::string(resp::kOk) : answer;
}

Outcome RunWatch(const Call& call) {
  if (call.session.transaction) return call.Answer("-ERR WATCH inside MULTI is not allowed\r\n");
  return RunThisErrand(call, WatchKeys);
}

Task<std::string> Unwatch(const Call& call) {
  call.session.watch.reset();
  co_return std::string(resp::kOk);
}

constexpr std::array kWatchRules = {
    Rule{
        "watch", RunWatch, nullptr, InMulti::kNow,
        "The keys must share a slot. EXEC also returns nil if that slot moved or its shard was cut "
        "off."},
    Rule{"unwatch", AnswerLocally, Unwatch},
};

}  // namespace

Rules WatchRules() { return kWatchRules; }

Task<std::string> ExecWatched(const Call& exec, MultiBlock block) {
  const std::unique_ptr<WatchedKeys> watch = std::move(exec.session.watch);
  exec.session.NoteWrite(watch->link->shard());
  const std::string answer = co_await AskWatching(exec, *watch, block.Take(), block.replies());
  watch->cleared = !answer.empty() && !IsError(answer);
  co_return answer.empty() ? resp::NilArray(exec.session.protocol()) : ExecReply(answer);
}

}  // namespace keyway
