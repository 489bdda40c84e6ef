#include "proxy/pubsub/migration_filter.h"

namespace keyway {
namespace {

// An event's other half arrives at the earliest in the round before its own, and at the latest in
// the one after.
constexpr size_t kRememberedRounds = 3;
// A feed may still be bringing an old owner's last events this long after a slot has moved.
constexpr size_t kRememberedTicks = 20;

bool IsArrival(const KeyEvent& event) { return event.name == "restore" || event.name == "new"; }

}  // namespace

void MigrationFilter::OnEvent(ShardId from, const Message& message, const KeyEvent& event) {
  const Slot slot = HashSlot(event.key);
  const bool foreign = !OwnsOrJustOwned(from, slot);
  if (held_.empty() && !foreign && !IsArrival(event) && event.name != "del") {
    return topics_.Deliver(message);
  }
  if (rounds_.empty()) rounds_.emplace_back();
  if (event.name == "restore") rounds_.back().restored[std::string(event.key)].insert(from);
  if (event.name == "del") rounds_.back().deleted[std::string(event.key)].insert(from);
  held_.push_back({from, std::string(message.wire.bytes)});
  if (foreign) held_.back().foreign_slot = slot;
  held_bytes_ += message.wire.bytes.size();
  if (held_bytes_ > kMaxHeldBackBytes) {
    while (!held_.empty()) ReleaseOldest();
    rounds_.clear();
  }
  if (!task_.running()) task_ = Run();
}

void MigrationFilter::Tick() {
  recent_.push_back(context_.topology);
  if (recent_.size() > kRememberedTicks) recent_.pop_front();
}

bool MigrationFilter::OwnsOrJustOwned(ShardId shard, Slot slot) const {
  const auto owns = [=](const auto& topology) { return topology->slots.OwnerOf(slot) == shard; };
  return owns(context_.topology) || std::ranges::any_of(recent_, owns);
}

// With ASKING, a node that takes a slot's keys one by one serves them too.
Task<> MigrationFilter::Probe(ShardId shard, Slot slot) {
  Feed* feed = feeds_.Find(shard);
  if (feed == nullptr || !feed->link().ready()) co_return;
  const std::string key = std::string(kReservedPrefix) + TagFor(slot);
  Future<std::string> asking = feed->link().Ask(resp::Encode("ASKING"));
  const std::string reply = co_await feed->link().Ask(resp::Encode("EXISTS", key));
  const std::string asked = co_await asking;
  refuses_[{shard, slot}] = asked == resp::kOk && reply.starts_with("-MOVED ");
}

Task<> MigrationFilter::Run() {
  while (!held_.empty()) {
    const uint64_t due = released_ + held_.size();
    rounds_.emplace_back();
    if (rounds_.size() > kRememberedRounds) rounds_.pop_front();
    std::vector<Task<>> probes;
    for (const Held& held : held_) {
      if (held.foreign_slot && refuses_.try_emplace({held.from, *held.foreign_slot}).second) {
        probes.push_back(Probe(held.from, *held.foreign_slot));
      }
    }
    co_await feeds_.Sync();
    while (released_ < due) ReleaseOldest();
    refuses_.clear();
  }
  rounds_.clear();
}

void MigrationFilter::ReleaseOldest() {
  const Held held = std::move(held_.front());
  held_.pop_front();
  held_bytes_ -= held.wire.size();
  ++released_;
  if (held.foreign_slot && refuses_[{held.from, *held.foreign_slot}]) return;
  const Message message{Frame(held.wire)};
  const KeyEvent event = KeyEvent::Of(message).value_or(KeyEvent());
  if (IsArrival(event) && WasSeenElsewhere(&Round::deleted, event.key, held.from)) return;
  if (event.name == "del" && WasSeenElsewhere(&Round::restored, event.key, held.from)) return;
  topics_.Deliver(message);
}

bool MigrationFilter::WasSeenElsewhere(Sightings Round::*what, std::string_view key,
                                       ShardId than) const {
  return std::ranges::any_of(rounds_, [&](const Round& round) {
    const auto found = (round.*what).find(key);
    return found != (round.*what).end() && found->second.size() > found->second.count(than);
  });
}

}  // namespace keyway
