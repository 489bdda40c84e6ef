#pragma once

#include <optional>
#include <vector>

#include "tools/keywayctl/base/progress.h"
#include "tools/keywayctl/cluster/cluster_plan.h"
#include "tools/keywayctl/cluster/migration.h"

namespace keyway {

// Opens, works through and closes a cluster's plan. After it has thrown, the plan is still open.
class ClusterMover {
 public:
  // `open` is the plan that the nodes store.
  ClusterMover(Nodes& nodes, const std::optional<ClusterPlan>& open, const MoveOptions& options,
               Progress& progress)
      : nodes_(nodes),
        plan_(open.value_or(ClusterPlan())),
        options_(options),
        progress_(progress) {}

  Task<> Execute(const Plan& plan);
  Task<> Resume();
  Task<> Abort();

 private:
  Task<> Attempt(Task<> work);
  Task<> Open();
  Task<> Settle();
  Task<> Finish();
  Task<SlotSet> Move(std::vector<Transfer> transfers, bool half_moved);
  Task<> Prepare(const Migration& migration);
  Task<> AllowReplicaMigration(bool allowed);

  Nodes& nodes_;
  ClusterPlan plan_;
  bool stored_ = true;  // no longer, once every node has refused the plan
  const MoveOptions& options_;
  Progress& progress_;
};

}  // namespace keyway
