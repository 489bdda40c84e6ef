#include "common/slots/slot_set.h"

#include "common/base/text.h"

namespace keyway {

SlotSet ToSet(SlotRange range) {
  return SlotSet().set() >> (kSlotCount - range.size()) << range.first;
}

std::vector<SlotRange> ToRanges(const SlotSet& slots) {
  std::vector<SlotRange> ranges;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    if (slot > 0 && slots[slot - 1]) {
      ranges.back().last = slot;
    } else {
      ranges.push_back({slot, slot});
    }
  }
  return ranges;
}

std::string FormatSlots(const SlotSet& slots) {
  std::string text;
  for (const SlotRange& range : ToRanges(slots)) {
    if (!text.empty()) text += ',';
    text += std::to_string(range.first);
    if (range.size() > 1) text += '-' + std::to_string(range.last);
  }
  return text;
}

std::optional<SlotSet> ParseSlots(std::string_view text) {
  SlotSet slots;
  for (const std::string_view range : Split(text, ',')) {
    const size_t dash = range.find('-');
    const auto first = ParseNumber<Slot>(range.substr(0, dash));
    const auto last =
        dash == std::string_view::npos ? first : ParseNumber<Slot>(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= kSlotCount) return std::nullopt;
    slots |= ToSet({*first, *last});
  }
  return slots;
}

}  // namespace keyway
