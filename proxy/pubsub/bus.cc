#include "proxy/pubsub/bus.h"

#include <utility>

namespace keyway {
namespace {

// What an entry costs besides its message.
constexpr size_t kEntryBytes = 160;

}  // namespace

void Bus::OnMessage(ShardId from, std::string_view message) {
  if (from != lead_ && from != standby_) return;
  const size_t hash = std::hash<std::string_view>()(message);
  if (from == standby_) {
    if (!ahead_.Take(hash)) behind_.Add({hash, round_, std::string(message)});
    return;
  }
  if (standby_ != kNoShard && !behind_.Take(hash)) ahead_.Add({hash, round_});
  if (!repeats_.Take(hash)) deliver_(message);
}

void Bus::EndRound() {
  for (Ledger* ledger : {&ahead_, &behind_, &repeats_}) ledger->DropBefore(round_);
  ++round_;
}

void Bus::HandOver() {
  lead_ = std::exchange(standby_, kNoShard);
  const Ledger missed = std::exchange(behind_, {});
  for (const Ledger::Entry& entry : missed.entries()) {
    if (!repeats_.Take(entry.hash)) deliver_(entry.message);
  }
  const Ledger passed_on = std::exchange(ahead_, {});
  for (const Ledger::Entry& entry : passed_on.entries()) repeats_.Add({entry.hash, round_});
}

void Bus::SetStandby(ShardId shard) {
  standby_ = shard;
  standby_since_ = round_;
  ahead_ = {};
  behind_ = {};
}

void Bus::Ledger::Add(Entry entry) {
  bytes_ += kEntryBytes + entry.message.size();
  Places& places = by_hash_[entry.hash];
  places.push_back(entries_.insert(entries_.end(), std::move(entry)));
}

bool Bus::Ledger::Take(size_t hash) {
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end()) return false;
  Erase(hash, found->second, std::prev(found->second.end()));
  return true;
}

void Bus::Ledger::DropBefore(uint64_t round) {
  while (!entries_.empty() && entries_.front().round < round) {
    const size_t hash = entries_.front().hash;
    Places& places = by_hash_.at(hash);
    Erase(hash, places, places.begin());
  }
}

void Bus::Ledger::Erase(size_t hash, Places& places, Places::iterator place) {
  bytes_ -= kEntryBytes + (*place)->message.size();
  entries_.erase(*place);
  places.erase(place);
  if (places.empty()) by_hash_.erase(hash);
}

}  // namespace keyway
