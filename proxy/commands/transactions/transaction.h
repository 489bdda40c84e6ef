#pragma once

#include <span>
#include <string>
#include <vector>

#include "proxy/commands/base/call.h"

namespace keyway {

// Takes a command between MULTI and EXEC.
Outcome Enqueue(const Call& call);

// One queued command. Its views point into the transaction.
struct Step {
  Call AsCall(const Call& exec) const {
    return {exec.services, exec.session, *command, args, wire};
  }
  bool is_sent() const { return command->rule->in_multi == InMulti::kSend; }

  const Command* command = nullptr;
  std::vector<std::string_view> args;
  Frame wire;
  int database = 0;  // as the SELECTs before it leave it
};
using Steps = std::span<const Step>;

// Where the keys of these steps lie.
Placement PlaceSteps(const Call& exec, Steps steps);
// Their slot; for steps with no key, a suitable one.
Slot SlotOfSteps(const Call& exec, Steps steps);
// MULTI, the steps that are sent, and EXEC. Sets `replies` to the number of those commands.
std::string EncodeBlock(Steps steps, uint32_t& replies);
// EXEC's reply among a block's replies. If a shard refused to queue a command, it says why.
std::string_view ExecReply(std::string_view replies, std::string& storage);
std::string Discarded(std::string_view cause);

// Runs a transaction that is more than one block on a shared link: see exec.cc.
Task<std::string> ExecInSteps(const Call& exec, std::vector<Step> steps);
// Runs one transaction on each shard, for `cross_slot: split`. Returns EXEC's reply.
Task<std::string> ExecOnEachShard(const Call& exec, Steps steps);
// Sends a block on a private link, in the session's database whatever the link's is.
Task<std::string> AskPrivately(const Session& session, Link& link, bool asking, std::string block,
                               uint32_t replies);

// The database that a step leaves selected.
int DatabaseAfter(const Topology& topology, const Step& step);

}  // namespace keyway
