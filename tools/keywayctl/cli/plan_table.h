#pragma once

#include <span>

#include "tools/keywayctl/base/deployment.h"
#include "tools/keywayctl/inspect/inspector.h"
#include "tools/keywayctl/output/output.h"

namespace keyway {

// Ranges in full for scripts, and cut short for people.
Cell RangesCell(const SlotSet& slots);
int CountSlots(const Plan& plan);

// Adds a row of key, database, slot and shard for each example.
void AppendStrays(Table& table, const ShardState& shard, const ShardAudit& audit);

// `estimates` has one entry for each transfer, or is empty.
void ShowPlan(Output& output, const DeploymentState& state, const Plan& plan,
              std::span<const Load> estimates);

}  // namespace keyway
