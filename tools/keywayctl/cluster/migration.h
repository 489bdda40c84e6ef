#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "tools/keywayctl/base/progress.h"
#include "tools/keywayctl/cluster/nodes.h"

// The two ways of moving slots from one primary to another.
namespace keyway {

struct Migration {
  // Tells the admin that it begins, and in which manner.
  void Announce(std::string_view manner) const {
    progress.Step(fmt::format("moving {} slots from {} to {}, {}", slots.count(), source.name(),
                              target.name(), manner));
  }

  Nodes& nodes;
  Node& source;
  Node& target;
  SlotSet slots;
  const MoveOptions& options;
  Progress& progress;
};

struct SlotCount {
  Slot slot = 0;
  int64_t keys = 0;
};

// In ascending order.
Task<std::vector<SlotCount>> CountKeysBySlot(Connection& node, SlotSet slots);

// With SETSLOT and MIGRATE, from several sources at once. The migrations, of which there is at
// least one, must have one target. It also finishes slots that are half moved. Unless `any_size`,
// it leaves alone, and returns, those that have a key big enough to stall a node.
Task<SlotSet> MigrateKeys(std::vector<Migration> migrations, bool any_size);

// Whether both are Redis 8.4 or later, or both Valkey 9 or later.
bool CanMigrateAtomically(const Node& source, const Node& target);
// Lets the servers do it. No slot may be half moved.
Task<> MigrateAtomically(Migration migration);
// Cancels what an earlier mover left running, and waits for its end.
Task<> CancelAtomicMigrations(Nodes& nodes, const StopRequest& stop);

}  // namespace keyway
