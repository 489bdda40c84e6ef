// PUBLISH and SPUBLISH. A channel's messages all take one shard, which puts them in order.

#include "proxy/commands/pubsub/publish.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// Messages on different channels reach a subscriber by different feeds, in either order. So nothing
// would be gained by making one wait for another.
Outcome Publish(const Call& call) {
  Session& session = call.session;
  if (IsReservedChannel(call.args[1])) return call.Answer(kReservedChannel);
  const Slot slot = HashSlot(call.args[1]);
  if (call.services.hub.HasJustMoved(slot)) {
    call.router().Park(session);
    return Outcome::kWait;
  }
  const Route route = call.router().Find(session, slot, true);
  if (route.link == nullptr) return call.WaitOrFail(route);
  const bool only_publishes = session.unanswered == 0 || session.only_publishes;
  if (!only_publishes && CouldOvertake(call, *route.link)) return Outcome::kWait;
  NoteSending(session, *route.link, false);
  session.only_publishes = only_publishes;
  route.link->Send(call.wire, {&session, session.Expect(call.command), slot});
  return Outcome::kTaken;
}

constexpr std::string_view kPublishNote =
    "Counts each proxy worker that has subscribers once for each matching channel or pattern, so "
    "only 0 is exact. Order is kept on a channel, but not between channels; a PUBLISH in a script "
    "or transaction takes the shard of its keys. When a cluster moves the channel's slot, PUBLISH "
    "waits 100 ms for the cluster's bus to deliver the earlier messages; for a moment, messages "
    "sent through different proxies may change places. On a cluster, a message to a keyspace "
    "event's channel arrives once for each primary.";

constexpr std::array kPublishRules = {
    Rule{.name = "publish", .way = Publish, .note = kPublishNote, .checked_by_shard = true},
    Rule{.name = "spublish",
         .way = Publish,
         .note = "Counts as PUBLISH does.",
         .checked_by_shard = true},
};

}  // namespace

Rules PublishRules() { return kPublishRules; }

// One link keeps order, but a cluster's node may put off a command and run the next.
bool CouldOvertake(const Call& call, const Link& link) {
  const Session& session = call.session;
  return session.unanswered > 0 && (session.only_link != &link || call.topology().cluster);
}

}  // namespace keyway
