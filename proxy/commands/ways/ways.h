#pragma once

#include "proxy/commands/base/call.h"

namespace keyway {

// forward.cc

// Sends the request, unchanged, to the shard that owns all its keys.
Outcome Forward(const Call& call);
// Likewise, with a slot that the caller has worked out.
Outcome ForwardTo(const Call& call, Slot slot);
// For a command that any shard answers alike.
Outcome ForwardAnywhere(const Call& call);
// The slot for a request that has no key: that of the database's pin, or one of a healthy shard.
Slot AnySlot(const Call& call);
// A BITFIELD whose write fails still creates or pads its key, and the server tells no tracker, so
// this tells the mover. Returns false if the call must wait.
bool AnnounceUntracked(const Call& call);
// Records that one of the session's requests is about to take this link.
inline void NoteSending(Session& session, const Link& link, bool writes) {
  session.only_link = session.unanswered == 0 || session.only_link == &link ? &link : nullptr;
  session.only_publishes = false;
  if (writes) session.NoteWrite(link.shard());
}

// errand.cc

// Runs the rule's errand, which must not suspend, without waiting for earlier replies.
Outcome AnswerLocally(const Call& call);
// Runs the rule's errand once the client's earlier requests are answered. Later ones wait for it.
Outcome RunErrand(const Call& call);
Outcome RunThisErrand(const Call& call, Errand errand);
// Reserves the call's place among the replies, and fills it with what the errand returns.
Task<> StartErrand(const Call& original, Errand errand);
// Answers with the rule's note as the reason.
Outcome Refuse(const Call& call);
std::string Refusal(const Command& command);

}  // namespace keyway
