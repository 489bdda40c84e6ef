#include "proxy/pubsub/migration_filter.h"

namespace keyway {
namespace {

// An event's other half arrives at the earliest in the round before its own, and at the latest in
// the one after.
constexpr size_t kRememberedRounds = 3;

bool IsArrival(const KeyEvent& event) { return event.name == "restore" || event.name == "new"; }

}  // namespace

void MigrationFilter::OnEvent(ShardId from, const Message& message, const KeyEvent& event) {
  if (held_.empty() && !IsArrival(event) && event.name != "del") return topics_.Deliver(message);
  if (rounds_.empty()) rounds_.emplace_back();
  if (event.name == "restore") rounds_.back().restored[std::string(event.key)].insert(from);
  if (event.name == "del") rounds_.back().deleted[std::string(event.key)].insert(from);
  held_.push_back({from, std::string(message.wire.bytes)});
  held_bytes_ += message.wire.bytes.size();
  if (held_bytes_ > kMaxHeldBackBytes) {
    while (!held_.empty()) ReleaseOldest();
    rounds_.clear();
  }
  if (!task_.running()) task_ = Run();
}

Task<> MigrationFilter::Run() {
  while (!held_.empty()) {
    const uint64_t due = released_ + held_.size();
    rounds_.emplace_back();
    if (rounds_.size() > kRememberedRounds) rounds_.pop_front();
    co_await feeds_.Sync();
    while (released_ < due) ReleaseOldest();
  }
  rounds_.clear();
}

void MigrationFilter::ReleaseOldest() {
  const Held held = std::move(held_.front());
  held_.pop_front();
  held_bytes_ -= held.wire.size();
  ++released_;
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
