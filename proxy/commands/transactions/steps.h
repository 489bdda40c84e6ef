#pragma once

#include <span>
#include <vector>

#include "proxy/commands/base/call.h"
#include "proxy/commands/base/encoded.h"
#include "proxy/commands/pubsub/publish.h"

namespace keyway {

// One queued command. Its views point into the transaction.
struct Step {
  Call AsCall(const Call& exec) const {
    return {exec.services, exec.session, *command, args, wire};
  }
  bool is_sent() const { return command->rule->in_multi == InMulti::kSend; }
  bool selects() const { return command->name == "select"; }
  bool publishes() const { return IsPublish(*command); }

  const Command* command = nullptr;
  std::vector<std::string_view> args;
  Frame wire;
  int database = 0;  // as the SELECTs before it leave it
};
using Steps = std::span<const Step>;

std::vector<Step> ReadSteps(const Call& exec, const Transaction& transaction);
// The database that a step leaves selected.
int DatabaseAfter(const Topology& topology, const Step& step);
// Where the keys of these steps lie.
Placement PlaceSteps(const Call& exec, Steps steps);
// Their slot; for steps with no key, a suitable one.
Slot SlotOfSteps(const Call& exec, Steps steps);
// The steps that are sent.
MultiBlock EncodeSteps(Steps steps);

}  // namespace keyway
