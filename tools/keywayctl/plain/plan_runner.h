#pragma once

#include <string>
#include <vector>

#include "tools/keywayctl/base/plan.h"
#include "tools/keywayctl/plain/map_keeper.h"

namespace keyway {

// Opens, works through and closes the stored plan. After a lost connection or a void copy it takes
// the plan up again by itself, just as a later admin would. The keeper has surveyed the shards.
class PlanRunner {
 public:
  PlanRunner(Servers& servers, MapKeeper& keeper, const MoveOptions& options, Progress& progress)
      : servers_(servers), keeper_(keeper), options_(options), progress_(progress) {}

  // The keeper has included the joining servers.
  Task<> Execute(const Plan& plan);
  Task<> Resume() { return Persist(Goal::kFinish, true); }
  Task<> Abort() { return Persist(Goal::kGiveUp, true); }

 private:
  enum class Goal { kFinish, kGiveUp };

  Task<> Persist(Goal goal, bool must_claim);
  Task<> Attempt(Goal goal, bool must_claim);
  Task<> LetGoOfHold();
  Task<bool> Reconnect();
  Task<> Claim(Goal goal);
  Task<> CloseMove(Goal goal);
  Task<> ClosePlan(Goal goal);

  const StoredMap& map() const { return *keeper_.map(); }

  Servers& servers_;
  MapKeeper& keeper_;
  const MoveOptions& options_;
  Progress& progress_;
};

// Leaves the newest map on servers that are no longer shards, for configs that still list them, and
// waits for the proxies to close their links there.
Task<> SeeOff(Servers& servers, MapKeeper& keeper, std::vector<Address> former,
              const MoveOptions& options, Progress& progress);

}  // namespace keyway
