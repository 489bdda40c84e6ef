#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/keywayctl/cluster/nodes.h"

namespace keyway {

inline constexpr std::string_view kPlanLibrary = "__keyway_plan";

// A plan in terms of node ids. While it is open, the primaries keep it in a function library, which
// is no key and which their replicas get too.
struct ClusterPlan {
  std::string summary;
  std::string admin;
  std::map<std::string, SlotSet> gains;  // by target
  std::vector<std::string> leaving;      // with their replicas
};

Task<std::optional<ClusterPlan>> LoadPlan(Nodes& nodes);
// Returns whether any node took it: a full one does not.
Task<bool> StorePlan(Nodes& nodes, const ClusterPlan& plan);
Task<> ErasePlan(Nodes& nodes);

}  // namespace keyway
