#include "proxy/backend/redirects.h"

#include "common/base/text.h"
#include "proxy/backend/questions.h"

namespace keyway {
namespace {

// These are followed at once and however late. Further ones mean that the nodes disagree.
constexpr int kQuickHops = 3;
constexpr Milliseconds kRetryDelay{5};

bool IsLoading(std::string_view reply) {
  return reply.starts_with("-LOADING ") && reply.ends_with(" is loading the dataset in memory\r\n");
}

std::optional<Redirect> ParseRedirect(std::string_view error, Slot slot) {
  // A script may return such errors too, after it has written. So only the servers' words count.
  if (error.find(" script: ") != std::string_view::npos) return std::nullopt;
  if (error.starts_with("-TRYAGAIN Multiple keys request") || error == kSlotNotServed ||
      error.starts_with("-CLUSTERDOWN The cluster is down") || IsLoading(error) ||
      error.starts_with("-UNBLOCKED force unblock") ||
      error.starts_with("-UNBLOCKED the stream key")) {
    return Redirect{};
  }
  const auto words = Split(error.substr(0, error.size() - 2), ' ');
  if (words.size() != 3 || (words[0] != "-MOVED" && words[0] != "-ASK")) return std::nullopt;
  const size_t colon = words[2].rfind(':');
  const auto port = ParseNumber<uint16_t>(words[2].substr(colon + 1));
  if (ParseNumber<Slot>(words[1]) != slot || !port) return std::nullopt;
  const std::string_view host = words[2].substr(0, colon);
  return Redirect{words[0] == "-ASK" ? Redirect::Kind::kAsk : Redirect::Kind::kMoved,
                  host == "?" ? "" : ToLower(host), *port};
}

ShardId Lookup(const Topology& topology, const Redirect& redirect, ShardId from) {
  const Shard* sender = topology.Find(from);
  const std::string& host =
      redirect.host.empty() && sender != nullptr ? sender->primary.host : redirect.host;
  for (const Shard& shard : topology.shards) {
    if (shard.primary.port == redirect.port && shard.primary.host == host) return shard.id;
  }
  return kNoShard;
}

bool IsOutage(std::string_view replies, Slot slot) {
  const std::optional<Redirect> redirect = Redirect::Find(replies, slot);
  return redirect && redirect->kind == Redirect::Kind::kLater;
}

// Errors that mean that a replica cannot serve now, where its primary may.
bool IsReplicaFailure(std::string_view reply) {
  return reply.starts_with("-MASTERDOWN ") || IsLoading(reply) || IsShardFailure(reply);
}

}  // namespace

std::optional<Redirect> Redirect::Find(std::string_view replies, Slot slot) {
  while (!replies.empty()) {
    const std::string_view reply = TakeReply(replies);
    if (reply[0] != '-') continue;
    if (auto redirect = ParseRedirect(reply, slot)) return redirect;
  }
  return std::nullopt;
}

void Announce(Link& link, bool asking) {
  if (asking) link.Send({resp::Encode("ASKING")}, {});
}

ShardId Itinerary::Destination() const {
  const Topology& topology = *router_.context().topology;
  return topology.Find(hint_) != nullptr ? hint_ : topology.slots.OwnerOf(slot_);
}

Milliseconds Itinerary::Deadline() const {
  return router_.context().loop.now() + router_.context().config->access.timeout;
}

bool Itinerary::IsCurrent(ShardId shard, bool writes) const {
  return Destination() == shard && !router_.IsHeld(slot_, writes) &&
         router_.context().topology->not_ready.empty();
}

Task<const Shard*> Itinerary::Next(bool writes) {
  while (router_.IsHeld(slot_, writes)) {
    failure_ = router_.HoldFailure();
    if (!failure_.empty()) co_return nullptr;
    co_await router_.Changed();
  }
  const Topology& topology = *router_.context().topology;
  failure_ = topology.not_ready.empty() ? std::string(kSlotNotServed) : NotReady(topology);
  co_return topology.not_ready.empty() ? topology.Find(Destination()) : nullptr;
}

Task<bool> Itinerary::Retry(ShardId shard, std::string& replies) {
  Context& context = router_.context();
  if (!context.topology->cluster) co_return false;
  const std::optional<Redirect> redirect = Redirect::Find(replies, slot_);
  if (!redirect) co_return false;
  ++context.stats.redirects;
  if (!deadline_) deadline_ = Deadline();
  if (++hops_ > kQuickHops && context.loop.now() > *deadline_) {
    replies = resp::ErrorReply("ERR the cluster did not serve slot " + std::to_string(slot_) +
                               " within the timeout: it is down, loading, or has the slot half "
                               "moved; the command did not run");
    co_return false;
  }
  hint_ = kNoShard;
  if (redirect->kind != Redirect::Kind::kLater) hint_ = Lookup(*context.topology, *redirect, shard);
  asking_ = redirect->kind == Redirect::Kind::kAsk && hint_ != kNoShard;
  if (!asking_ || !context.topology->imports.contains(slot_)) Suspect(context, shard);
  if (hint_ == kNoShard || hops_ > kQuickHops) co_await Sleep(context.loop, kRetryDelay);
  co_return true;
}

bool Redirects::Divert(const Link& link, Ticket& ticket, std::string_view reply) {
  Caller* caller = ticket.envelope.receiver->caller();
  if (caller == nullptr) return false;
  const bool replica = link.profile().purpose == Profile::Purpose::kReplicaReads;
  if (!(replica && IsReplicaFailure(reply)) &&
      !(router_.context().topology->cluster && Redirect::Find(reply, ticket.envelope.slot))) {
    if (!replica && caller->detours_) NoteRun(*caller, link.shard(), ticket.envelope.slot);
    return false;
  }
  if (!caller->detours_) caller->detours_ = std::make_unique<Caller::Detours>();
  caller->cautious_ = true;
  Caller::Detours& detours = *caller->detours_;
  detours.queue.push_back({std::move(ticket), link.shard(), replica ? "" : std::string(reply)});
  if (!detours.task.running()) detours.task = RunDetours(router_, *caller);
  return true;
}

// A node that was down or loading may recover between two requests of a pipeline.
void Redirects::NoteRun(Caller& caller, ShardId shard, Slot slot) {
  for (Caller::Detour& detour : caller.detours_->queue) {
    detour.overtaken |= detour.shard == shard && detour.ticket.envelope.slot == slot &&
                        IsOutage(detour.refusal, slot);
  }
}

Task<> Redirects::RunDetours(Router& router, Caller& caller) {
  for (auto& queue = caller.detours_->queue; !queue.empty(); queue.pop_front()) {
    Caller::Detour& detour = queue.front();
    const Envelope& envelope = detour.ticket.envelope;
    if (IsOutage(detour.refusal, envelope.slot)) {
      // Once this is answered, so is all that was behind the request.
      co_await AskShard(router, caller.links, detour.shard, resp::Encode("HELLO"));
    }
    if (detour.overtaken) {
      envelope.receiver->OnReply(envelope.tag, Frame(detour.refusal));
      continue;
    }
    Itinerary itinerary(router, envelope.slot);
    itinerary.Backdate(Milliseconds((router.context().micros - detour.ticket.sent_at) / 1000));
    if (detour.refusal.starts_with("-MOVED ")) {
      co_await caller.BeforeFollowing(detour.ticket, detour.shard);
    }
    co_await itinerary.Retry(detour.shard, detour.refusal);
    const std::string reply =
        co_await AskAlong(router, itinerary, caller.links, std::string(detour.ticket.request.bytes),
                          envelope.replies, true);
    envelope.receiver->OnReply(envelope.tag, Frame(reply));
  }
}

}  // namespace keyway
