#include "proxy/backend/router.h"

#include "proxy/backend/redirects.h"

namespace keyway {
namespace {

bool SameRoutes(const Topology& before, const Topology& after) {
  const auto same_server = [](const Shard& one, const Shard& other) {
    return one.id == other.id && one.generation == other.generation && one.primary == other.primary;
  };
  return before.slots == after.slots && before.pins == after.pins &&
         std::ranges::equal(before.shards, after.shards, same_server);
}

bool IsUnready(const Topology& topology) {
  return !topology.not_ready.empty() || std::ranges::any_of(topology.pins.list, &Pin::pending);
}

}  // namespace

std::string NotReady(const Topology& topology) {
  return resp::ErrorReply(topology.not_ready.empty()
                              ? "ERR a pin on this key is being changed; try again"
                              : "LOADING Keyway is not ready: " + topology.not_ready);
}

Router::Router(Context& context)
    : context_(context), unready_since_(context.loop.now()), pool_(context, *this) {}

Route Router::FindCarefully(Caller& caller, Slot slot, bool writes) {
  if (MustDrain(caller, slot, version_)) return {};
  // The source of a half-moved slot may redirect one request and run the next.
  if (caller.unanswered > 0 && context_.topology->imports.contains(slot)) return {};
  if (!context_.topology->not_ready.empty()) return AwaitTopology(caller);
  if (IsHeld(slot, writes)) {
    const std::string_view failure = HoldFailure();
    return failure.empty() ? Wait(caller) : Route{.failure = failure};
  }
  const Shard* shard = context_.topology->Find(context_.topology->slots.OwnerOf(slot));
  if (shard == nullptr) return {.failure = kSlotNotServed};
  if (!writes && caller.replica_links && !shard->replicas.empty()) {
    std::shared_ptr<Link>& replica = (*caller.replica_links)[shard->id].shared;
    if (replica && replica->accepting()) return {replica.get()};
    pool_.Shared(*caller.replica_links, *shard);  // for later reads
  }
  Link& link = *pool_.Shared(*caller.links, *shard);
  if (link.accepting()) return {&link};
  return link.failure().empty() ? Wait(caller) : Route{.failure = link.failure()};
}

// Whether a request for this slot could overtake one that is still unanswered.
bool Router::MustDrain(Caller& caller, Slot slot, uint64_t version) {
  if (caller.unanswered == 0) {
    caller.routes_version_ = version;
    caller.cautious_ = false;
    caller.guarded_.reset();
    caller.detours_.reset();
  }
  return caller.routes_version_ != version || caller.detours_ ||
         (caller.guarded_ && caller.guarded_->test(slot));
}

Route Router::AwaitTopology(Caller& caller) {
  if (context_.loop.now() - unready_since_ < context_.config->access.timeout) return Wait(caller);
  failure_ = NotReady(*context_.topology);
  return {.failure = failure_};
}

Route Router::Wait(Caller& caller) {
  Park(caller);
  return {};
}

void Router::Park(Caller& caller) {
  if (!std::exchange(caller.parked_, true)) parked_.push_back(&caller);
}

void Router::Forget(Caller& caller) {
  if (caller.parked_) std::erase(parked_, &caller);
}

bool Router::IsHeld(Slot slot, bool writes) const {
  return HoldsAny(writes) && context_.topology->move->held[slot];
}

bool Router::HoldsAny(bool writes) const {
  return holding_ && (writes || !context_.topology->move->holds_only_writes);
}

std::string_view Router::HoldFailure() const {
  if (context_.loop.now() < hold_deadline_) return {};
  return "-ERR this slot is being moved and its source shard does not answer; see keywayctl "
         "status\r\n";
}

void Router::Adopt(std::shared_ptr<const Topology> topology) {
  const std::shared_ptr<const Topology> before = std::exchange(context_.topology, topology);
  if (!SameRoutes(*before, *topology)) ++version_;
  if (!IsUnready(*before)) unready_since_ = context_.loop.now();

  context_.ReadClock();
  const bool was_holding = std::exchange(holding_, topology->move && topology->move->held.any());
  const bool same_hold = was_holding && holding_ && before->epoch == topology->epoch;
  if (was_holding && !same_hold) context_.stats.hold_micros += context_.micros - held_since_;
  if (holding_ && !same_hold) {
    ++context_.stats.holds;
    held_since_ = context_.micros;
    hold_deadline_ =
        context_.loop.now() + topology->move->max_hold + context_.config->access.timeout;
  }
  const bool settled = !holding_ && topology->not_ready.empty() && topology->imports.empty();
  settled_version_ = settled ? version_ : UINT64_MAX;
  pool_.Follow();
  WakeAll();
}

void Router::Tick() {
  pool_.Tick();
  WakeAll();
}

void Router::OnChange(Link& /*link*/) { WakeAll(); }

bool Router::Divert(Link& link, Ticket& ticket, std::string_view reply) {
  if (reply.starts_with("-READONLY ")) Suspect(context_, link.shard());
  return Redirects(*this).Divert(link, ticket, reply);
}

void Router::Run() {
  for (Caller* caller : std::exchange(parked_, {})) {
    caller->parked_ = false;
    caller->Wake();
  }
  changed_.Notify();
}

}  // namespace keyway
