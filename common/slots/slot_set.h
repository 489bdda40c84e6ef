#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/slots/slot.h"

namespace keyway {

// Both ends are included.
struct SlotRange {
  Slot first = 0;
  Slot last = 0;

  int size() const { return last - first + 1; }
  bool operator==(const SlotRange&) const = default;
};

using SlotSet = std::bitset<kSlotCount>;

SlotSet ToSet(SlotRange range);

// The fewest ranges that cover the set, in ascending order.
std::vector<SlotRange> ToRanges(const SlotSet& slots);

// To and from text such as "0-99,200,300-399". The empty set is the empty text.
std::string FormatSlots(const SlotSet& slots);
std::optional<SlotSet> ParseSlots(std::string_view text);

}  // namespace keyway
