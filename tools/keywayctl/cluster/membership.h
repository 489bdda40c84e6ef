#pragma once

#include <string>
#include <vector>

#include "tools/keywayctl/base/progress.h"
#include "tools/keywayctl/base/state.h"
#include "tools/keywayctl/cluster/nodes.h"

// Who is in the cluster, and in which role.
namespace keyway {

// Throws, naming the cause, unless the server is an empty cluster node that is on its own.
Task<Node> OpenNewcomer(Nodes& nodes, Address address);

// Takes the shards and their replicas in, and waits until every node knows them.
Task<> Join(Nodes& nodes, const std::vector<ShardState>& shards, const StopRequest& stop,
            Progress& progress);

// Resets these nodes, which own no slot, and has the others forget them. It may be run again.
Task<> Expel(Nodes& nodes, std::vector<std::string> ids, const StopRequest& stop,
             Progress& progress);

// Returns the address of the replica that has taken over.
Task<Address> PromoteReplica(Nodes& nodes, const Node& primary);

}  // namespace keyway
