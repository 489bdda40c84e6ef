#pragma once

#include <string>
#include <vector>

#include "proxy/backend/questions.h"
#include "proxy/commands/base/call.h"

namespace keyway {

// Sends the client's request, unchanged and as the client's user, to every shard.
Task<Survey> AskEveryShard(const Call& call, Touches touches);
// The replies of the shards that are not known to be down. There is at least one, if only an error.
Task<std::vector<std::string>> AskHealthyShards(Router& router, std::shared_ptr<LinkSet> links,
                                                std::string request);

// Errands that ask every shard. Each answers with the first error if there is one.

// For a change that every shard answers alike. It goes to none unless it can go to all.
Task<std::string> ChangeEveryShard(const Call& call);
Task<std::string> SumOverShards(const Call& call);
Task<std::string> LeastOverShards(const Call& call);

}  // namespace keyway
