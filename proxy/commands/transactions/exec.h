#pragma once

#include <string>

#include "proxy/commands/transactions/steps.h"

namespace keyway {

// The ways to run a transaction that is more than one block on a shared link. Each returns EXEC's
// reply.

// exec_in_runs.cc: chooses among the others, and runs the commands that Keyway answers itself.
Task<std::string> ExecInRuns(const Call& exec, std::vector<Step> steps);
// exec_split.cc: one transaction on each shard, for `cross_slot: split`.
Task<std::string> ExecOnEachShard(const Call& exec, Steps steps);
// watch.cc: on the link that watches the session's keys. It ends the watch.
Task<std::string> ExecWatched(const Call& exec, MultiBlock block);

// EXEC's reply among a block's replies. If a shard refused to queue a command, it says why.
std::string ExecReply(std::string_view replies);
// Sends a request on a private link, in the session's database whatever the link's is.
Task<std::string> AskPrivately(const Session& session, Link& link, bool asking, std::string request,
                               uint32_t replies);

}  // namespace keyway
