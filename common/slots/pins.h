#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/slots/slot.h"

namespace keyway {

// Keeps a whole database, or a key prefix in every database, in one slot.
struct Pin {
  std::optional<int> database;  // if set, `prefix` is empty
  std::string prefix;
  Slot slot = 0;
  // The pin is being set or lifted. Commands on its keys wait until that is decided.
  bool pending = false;

  bool Matches(std::string_view key, int key_database) const {
    return database ? *database == key_database : key.starts_with(prefix);
  }
  bool operator==(const Pin&) const = default;
};

// The first pin that matches a key decides its slot.
struct Pins {
  std::vector<Pin> list;

  const Pin* Find(std::string_view key, int database) const {
    for (const Pin& pin : list) {
      if (pin.Matches(key, database)) return &pin;
    }
    return nullptr;
  }

  Slot SlotOf(std::string_view key, int database) const {
    const Pin* pin = Find(key, database);
    return pin != nullptr ? pin->slot : HashSlot(key);
  }

  bool operator==(const Pins&) const = default;
};

}  // namespace keyway
