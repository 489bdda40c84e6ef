#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/slots/pins.h"
#include "proxy/commands/base/command.h"

namespace keyway {

// Appends the positions of a command's keys.
void FindKeys(const Command& command, Args args, std::vector<uint32_t>& positions);

// Finders for commands whose key specs mislead.
void FindGeoRadiusKeys(Args args, std::vector<uint32_t>& positions);
void FindStreamReadKeys(Args args, std::vector<uint32_t>& positions);
void FindSortKeys(Args args, std::vector<uint32_t>& positions);
// Also adds the keys that the BY and GET patterns name.
void PlaceSort(Args args, int database, Placement& placement);

// The position of an XREAD or XREADGROUP option, such as "block", or 0.
uint32_t FindStreamOption(Args args, std::string_view option);

// Gathers keys, and tells whether they share a slot. It keeps views of them.
class Placement {
 public:
  explicit Placement(const Pins& pins) : pins_(pins) {}

  Slot Add(std::string_view key, int database) {
    const Pin* pin = pins_.Find(key, database);
    const Slot slot = pin != nullptr ? pin->slot : HashSlot(key);
    pending_ |= pin != nullptr && pin->pending;
    if (!slot_) {
      slot_ = slot;
      first_ = key;
    } else if (slot != *slot_ && !stray_) {
      stray_ = key;
    }
    return slot;
  }

  // Adds whatever keys may result from replacing the first `*`. A key must have been added before.
  void AddPattern(std::string_view pattern, int database);

  // The first key's slot, if there was a key.
  std::optional<Slot> slot() const { return slot_; }
  std::string_view first_key() const { return first_; }
  bool crosses_slots() const { return stray_.has_value(); }
  bool has_patterns() const { return has_patterns_; }
  // Whether a key falls under a pin that is being changed.
  bool pending() const { return pending_; }
  std::string CrossSlotError() const;

 private:
  const Pins& pins_;
  std::optional<Slot> slot_;
  std::string_view first_;
  std::optional<std::string_view> stray_;
  bool pending_ = false;
  bool has_patterns_ = false;
};

// The slot that a whole database is pinned to.
std::optional<Slot> PinnedSlot(const Pins& pins, int database);

}  // namespace keyway
