#include "tools/keywayctl/copy/backlog.h"

#include <utility>

namespace keyway {
namespace {

// What the containers spend on an item besides its name.
constexpr size_t kNameOverheadBytes = 80;
constexpr size_t kStreamOverheadBytes = 144;
constexpr int kUnpinnedDatabase = -1;

}  // namespace

Backlog::Backlog(const SlotSet& slots, Pins pins)
    : moving_(slots), pins_(std::move(pins)), slots_(kSlotCount) {}

void Backlog::Written(std::string_view name) { Note(name, &PerSlot::written); }

void Backlog::Untracked(std::string_view name) { Note(name, &PerSlot::untracked); }

// The source does not say which database was written, and a pinned one has a slot of its own.
void Backlog::Note(std::string_view name, Names PerSlot::*names) {
  NoteIn(pins_.SlotOf(name, kUnpinnedDatabase), name, names);
  for (const Pin& pin : pins_.list) {
    if (pin.database) NoteIn(pins_.SlotOf(name, *pin.database), name, names);
  }
}

void Backlog::NoteIn(Slot slot, std::string_view name, Names PerSlot::*names) {
  if (forgotten_[slot]) missed_a_write_ = true;
  if (!moving_[slot] || lost_[slot]) return;
  if (!(slots_[slot].*names).emplace(name).second) return;
  written_bytes_ += name.size() + kNameOverheadBytes;
  if (written_bytes_ <= kMaxWrittenBytes) return;
  Clear(slot);
  lost_.set(slot);
}

void Backlog::Add(CopiedStream stream) {
  const Slot slot = pins_.SlotOf(stream.name, stream.database);
  if (!moving_[slot] || lost_[slot]) return;
  PerSlot& backlog = slots_[slot];
  const auto [first, last] = backlog.streams.equal_range(stream.name);
  for (auto known = first; known != last; ++known) {
    if (known->second.database != stream.database) continue;
    DropStream(backlog, known);
    break;
  }
  stream_bytes_ += stream.name.size() + kStreamOverheadBytes;
  backlog.stream_cost += stream.cost;
  std::string name = std::exchange(stream.name, {});
  backlog.streams.emplace(std::move(name), std::move(stream));
  if (stream_bytes_ <= kMaxStreamBytes) return;
  Clear(slot);
  lost_.set(slot);
}

bool Backlog::IsWritten(const std::string& name, int database) const {
  const Slot slot = pins_.SlotOf(name, database);
  return lost_[slot] || slots_[slot].written.contains(name);
}

std::vector<WrittenKey> Backlog::TakeWritten(const SlotSet& slots, bool untracked_too) {
  std::vector<WrittenKey> taken;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    PerSlot& backlog = slots_[slot];
    if (untracked_too) {
      backlog.written.merge(backlog.untracked);  // leaves the duplicates behind
      for (const std::string& name : backlog.untracked) {
        written_bytes_ -= name.size() + kNameOverheadBytes;
      }
      backlog.untracked.clear();
    }
    if (!backlog.written.empty()) TakeNames(slot, backlog.written, taken);
  }
  return taken;
}

void Backlog::TakeNames(Slot slot, Names& names, std::vector<WrittenKey>& taken) {
  PerSlot& backlog = slots_[slot];
  for (const std::string& name : std::exchange(names, {})) {
    written_bytes_ -= name.size() + kNameOverheadBytes;
    auto [stream, last] = backlog.streams.equal_range(name);
    while (stream != last) DropStream(backlog, stream++);
    taken.push_back({slot, name});
  }
}

std::vector<CopiedStream> Backlog::TakeStreams(const SlotSet& slots) {
  std::vector<CopiedStream> taken;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    PerSlot& backlog = slots_[slot];
    while (slots[slot] && !backlog.streams.empty()) {
      const auto stream = backlog.streams.begin();
      taken.emplace_back(stream->second).name = stream->first;
      DropStream(backlog, stream);
    }
  }
  return taken;
}

SlotSet Backlog::TakeLost(const SlotSet& slots) {
  const SlotSet taken = lost_ & slots;
  lost_ &= ~slots;
  return taken;
}

void Backlog::Forget(const SlotSet& slots) {
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    if (lost_[slot] || !slots_[slot].written.empty()) missed_a_write_ = true;
    Clear(slot);
  }
  forgotten_ |= slots;
  moving_ &= ~slots;
  lost_ &= ~slots;
}

Microseconds Backlog::WrittenCost(const SlotSet& slots) const {
  int64_t keys = 0;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (slots[slot]) keys += std::ssize(slots_[slot].written);
  }
  return cost_per_key_ * keys;
}

Microseconds Backlog::HoldCost(Slot slot) const {
  const PerSlot& backlog = slots_[slot];
  const int64_t keys = std::ssize(backlog.written) + std::ssize(backlog.untracked);
  return cost_per_key_ * keys + backlog.stream_cost;
}

void Backlog::DropStream(PerSlot& slot, std::multimap<std::string, CopiedStream>::iterator stream) {
  stream_bytes_ -= stream->first.size() + kStreamOverheadBytes;
  slot.stream_cost -= stream->second.cost;
  slot.streams.erase(stream);
}

void Backlog::Clear(Slot slot) {
  PerSlot& backlog = slots_[slot];
  for (Names* names : {&backlog.written, &backlog.untracked}) {
    if (names->empty()) continue;
    for (const std::string& name : std::exchange(*names, {})) {
      written_bytes_ -= name.size() + kNameOverheadBytes;
    }
  }
  while (!backlog.streams.empty()) DropStream(backlog, backlog.streams.begin());
}

}  // namespace keyway
