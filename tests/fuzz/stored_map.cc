// Any text is either refused with a printable reason, or is a map that can be routed by and that
// survives being stored again.

#include "common/topology/stored_map.h"

#include "common/base/error.h"

namespace keyway {
namespace {

bool IsPrintable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

void Check(const StoredMap& map) {
  SlotSet owned;
  for (const Member& member : map.shards) owned |= map.slots.SlotsOf(member.id);
  Require(owned.all(), "every slot belongs to a shard of the map");
  Require(map.Find(map.Decider()) != nullptr, "the decider is a shard of the map");
  for (const Pin& pin : map.pins.list) Require(pin.slot < kSlotCount, "a pin names a slot");
  if (map.move) {
    Require(map.Find(map.move->target) != nullptr, "a move's target is a shard of the map");
    Require((map.move->held & ~map.move->slots).none(), "only moving slots are held");
  }
  const std::string text = map.ToText();
  Require(IsPrintable(text), "the text is printable");
  const StoredMap again = StoredMap::Parse(text);
  Require(again.ToText() == text && again.slots == map.slots && again.pins == map.pins,
          "a map reads back");
  Require(std::ranges::equal(again.shards, map.shards, {}, &Member::address, &Member::address),
          "addresses read back");
}

}  // namespace
}  // namespace keyway

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  keyway::StoredMap map;
  try {
    map = keyway::StoredMap::Parse({reinterpret_cast<const char*>(data), size});
  } catch (const keyway::Error& error) {
    keyway::Require(keyway::IsPrintable(error.what()), "a refusal is fit for a log");
    return 0;
  }
  keyway::Check(map);
  return 0;
}
