#pragma once

#include "proxy/backend/questions.h"
#include "proxy/commands/base/call.h"

namespace keyway {

// Sends the client's request, as the client's user, to every shard over a connection of its own,
// since the shared links may be stuck behind a script. Such a connection is not fenced, so the
// request must touch no key. There is at least one reply.
Task<Survey> AskEvenBusyShards(const Call& call);

}  // namespace keyway
