#pragma once

#include "common/async/task.h"
#include "tools/keywayctl/cli/session.h"

// One function for each command. They throw UsageError, Stopped or Error.
namespace keyway::command {

// reports.cc and hot.cc
Task<> Status(Session& session);
Task<> Locate(Session& session);
Task<> Check(Session& session);
Task<> History(Session& session);
Task<> Hot(Session& session);

// resharding.cc
Task<> Add(Session& session);
Task<> Remove(Session& session);
Task<> Scale(Session& session);
Task<> Move(Session& session);
Task<> Rebalance(Session& session);
Task<> Resume(Session& session);
Task<> Abort(Session& session);

// upkeep.cc
Task<> Adopt(Session& session);
Task<> Replace(Session& session);
Task<> Failover(Session& session);
Task<> AddPin(Session& session);
Task<> RemovePin(Session& session);
Task<> ExportMap(Session& session);
Task<> ImportMap(Session& session);

}  // namespace keyway::command
