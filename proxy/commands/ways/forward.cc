#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// Kept apart from the common case, which it would slow down.
[[gnu::noinline]] Outcome ForwardByAllKeys(const Call& call) {
  const Placement placement = call.Place();
  if (placement.pending()) return call.WaitOrFail(call.router().AwaitTopology(call.session));
  if (placement.crosses_slots()) return call.Answer(placement.CrossSlotError());
  // With no key the arguments are malformed, and any shard will say how.
  if (!placement.slot()) return ForwardAnywhere(call);
  const Slot slot = *placement.slot();
  const bool several = call.services.key_positions.size() > 1;
  const Outcome outcome = ForwardTo(call, slot);
  if (outcome == Outcome::kWait) return outcome;
  call.context().stats.sampler.SeeKey(placement.first_key(), slot);
  if (several && call.topology().cluster) call.session.GuardSlot(slot);
  return outcome;
}

Outcome ForwardBitfield(const Call& call) {
  return AnnounceUntracked(call) ? Forward(call) : Outcome::kWait;
}

constexpr std::array kForwardRules = {
    Rule{.name = "bitfield", .way = ForwardBitfield},
    Rule{.name = "time", .way = ForwardAnywhere},
    Rule{.name = "lolwut", .way = ForwardAnywhere},
    Rule{.name = "command", .way = ForwardAnywhere},
};

}  // namespace

Rules ForwardRules() { return kForwardRules; }

Outcome Forward(const Call& call) {
  if (call.command.only_key == 0) return ForwardByAllKeys(call);
  const std::string_view key = call.args[call.command.only_key];
  const Pin* pin = call.topology().pins.Find(key, call.session.database());
  if (pin != nullptr && pin->pending) return ForwardByAllKeys(call);
  const Slot slot = pin != nullptr ? pin->slot : HashSlot(key);
  const Outcome outcome = ForwardTo(call, slot);
  if (outcome == Outcome::kTaken) call.context().stats.sampler.SeeKey(key, slot);
  return outcome;
}

Outcome ForwardTo(const Call& call, Slot slot) {
  Session& session = call.session;
  const Route route = call.router().Find(session, slot, call.command.writes);
  if (route.link == nullptr) return call.WaitOrFail(route);
  NoteSending(session, *route.link, call.command.writes);
  route.link->Send(call.wire,
                   {&session, session.Expect(call.command), slot, call.command.rule->runs_lua});
  return Outcome::kTaken;
}

Outcome ForwardAnywhere(const Call& call) { return ForwardTo(call, AnySlot(call)); }

Slot AnySlot(const Call& call) {
  const Topology& topology = call.topology();
  if (const auto pinned = PinnedSlot(topology.pins, call.session.database())) return *pinned;
  ShardId rejected = kNoShard;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    const ShardId owner = topology.slots.OwnerOf(slot);
    if (owner == rejected) continue;
    const Shard* shard = topology.Find(owner);
    if (shard != nullptr && shard->healthy) return slot;
    rejected = owner;
  }
  return 0;
}

bool AnnounceUntracked(const Call& call) {
  const Topology& topology = call.topology();
  if (!topology.move || call.command.name != "bitfield") return true;
  const Slot slot = topology.pins.SlotOf(call.args[1], call.session.database());
  const auto is_fail = [](std::string_view arg) { return IsWord(arg, "fail"); };
  if (!topology.move->slots[slot] || std::ranges::none_of(call.args, is_fail)) return true;
  LinkPool& pool = call.router().pool();
  Link& link = *pool.Shared(*pool.Own(), *topology.Find(topology.move->source));
  if (link.ready()) link.Send({resp::Encode("PUBLISH", kUntrackedChannel, call.args[1])}, {});
  if (link.ready() || !link.failure().empty()) return true;
  call.router().Park(call.session);
  return false;
}

}  // namespace keyway
