#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "common/slots/pins.h"
#include "common/slots/slot_set.h"

namespace keyway {

using Microseconds = std::chrono::microseconds;

// A stream on the target. Every hold must look at it again, since the source reports no change to
// its consumer groups.
struct CopiedStream {
  int database = 0;
  std::string name;
  bool in_pieces = false;  // only its groups are copied again
  uint64_t digest = 0;
  Microseconds cost{0};
};

// A name that was written in some database.
struct WrittenKey {
  Slot slot = 0;
  std::string name;
};

// What remains to be copied, slot by slot. Its memory is bounded: a slot that would take it past
// the limit is *lost*, and must be wiped and scanned again.
class Backlog {
 public:
  static constexpr size_t kMaxWrittenBytes = 48 << 20;
  static constexpr size_t kMaxStreamBytes = 64 << 20;

  Backlog(const SlotSet& slots, Pins pins);

  // Keys outside the moving slots are ignored.
  void Written(std::string_view name);
  // A change that may come a little after its notice, so only a hold can be sure to copy it.
  void Untracked(std::string_view name);
  void Add(CopiedStream stream);

  bool IsWritten(const std::string& name, int database) const;
  // Taking a name also forgets the streams of that name.
  std::vector<WrittenKey> TakeWritten(const SlotSet& slots, bool untracked_too);
  std::vector<CopiedStream> TakeStreams(const SlotSet& slots);
  SlotSet TakeLost(const SlotSet& slots);
  void Forget(const SlotSet& slots);

  // How long copying should take: the written keys alone, or all that a hold must copy.
  Microseconds WrittenCost(const SlotSet& slots) const;
  Microseconds HoldCost(Slot slot) const;
  void set_cost_per_key(Microseconds cost) { cost_per_key_ = cost; }

  const SlotSet& moving() const { return moving_; }
  const SlotSet& forgotten() const { return forgotten_; }
  // Whether a key was written too late to be taken before its slot was forgotten.
  bool missed_a_write() const { return missed_a_write_; }
  const SlotSet& lost() const { return lost_; }
  size_t written_bytes() const { return written_bytes_; }

 private:
  using Names = std::unordered_set<std::string>;
  struct PerSlot {
    Names written;
    Names untracked;
    std::multimap<std::string, CopiedStream> streams;  // the name is kept only in the key
    Microseconds stream_cost{0};
  };

  void Note(std::string_view name, Names PerSlot::*names);
  void NoteIn(Slot slot, std::string_view name, Names PerSlot::*names);
  void TakeNames(Slot slot, Names& names, std::vector<WrittenKey>& taken);
  void DropStream(PerSlot& slot, std::multimap<std::string, CopiedStream>::iterator stream);
  void Clear(Slot slot);

  SlotSet moving_;
  SlotSet lost_;
  SlotSet forgotten_;
  bool missed_a_write_ = false;
  Pins pins_;
  std::vector<PerSlot> slots_;
  size_t written_bytes_ = 0;
  size_t stream_bytes_ = 0;
  Microseconds cost_per_key_{0};
};

}  // namespace keyway
