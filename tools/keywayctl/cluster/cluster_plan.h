#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/keywayctl/base/plan.h"
#include "tools/keywayctl/cluster/nodes.h"

namespace keyway {

inline constexpr std::string_view kPlanLibrary = "__keyway_plan";

// A plan in terms of node ids. While it is open, the primaries keep it in a function library, which
// is no key and which their replicas get too.
struct ClusterPlan {
  std::string summary = "finish half-moved slots";
  std::string admin;
  std::map<std::string, SlotSet> gains;  // by target
  std::vector<std::string> leaving;      // with their replicas
  // Primaries that lose their last slot, and have cluster-allow-replica-migration off meanwhile.
  std::set<std::string> restrained;
};

Task<std::optional<ClusterPlan>> LoadPlan(Nodes& nodes);
// Returns whether any node took it: a full one does not.
Task<bool> StorePlan(Nodes& nodes, const ClusterPlan& plan);
Task<> ErasePlan(Nodes& nodes);

// The slots that are half moved, by the marks on either end, whoever set them.
std::vector<Transfer> HalfMoved(Nodes& nodes);
// Those, and what the plan has yet to move.
std::vector<Transfer> Remaining(Nodes& nodes, const ClusterPlan& plan);

}  // namespace keyway
