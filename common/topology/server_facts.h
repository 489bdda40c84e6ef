#pragma once

#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/topology/topology.h"

namespace keyway {

// A setting that the server will not tell keeps its default. It may open a second connection, to
// learn whether one gets in without a password.
Task<ServerFacts> ReadServerFacts(Loop& loop, Connection& server, Access access);

// The least of what `servers` offer, or `previous` if there are none. `previous.commands` is kept
// if the commands are the same.
ServerFacts CombineFacts(const std::vector<ServerFacts>& servers, const ServerFacts& previous);

}  // namespace keyway
