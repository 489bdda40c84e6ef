#pragma once

#include "common/async/task.h"
#include "tools/keywayctl/cli/session.h"

// One function for each command. They throw UsageError, Stopped or Error.
namespace keyway::command {

// reports.cc and hot.cc
Task<> Status(AdminSession& session);
Task<> Locate(AdminSession& session);
Task<> Check(AdminSession& session);
Task<> History(AdminSession& session);
Task<> Hot(AdminSession& session);

// resharding.cc
Task<> Add(AdminSession& session);
Task<> Remove(AdminSession& session);
Task<> Scale(AdminSession& session);
Task<> Move(AdminSession& session);
Task<> Rebalance(AdminSession& session);
Task<> Resume(AdminSession& session);
Task<> Abort(AdminSession& session);

// upkeep.cc
Task<> Adopt(AdminSession& session);
Task<> Replace(AdminSession& session);
Task<> Failover(AdminSession& session);
Task<> AddPin(AdminSession& session);
Task<> RemovePin(AdminSession& session);
Task<> ExportMap(AdminSession& session);
Task<> ImportMap(AdminSession& session);

}  // namespace keyway::command
