#include "proxy/commands/scripts.h"

#include "proxy/commands/rules.h"
#include "proxy/commands/ways.h"

namespace keyway {
namespace {

Progress ForwardScript(const Call& call) {
  if (CallsOwnFunction(call)) return call.Answer(kNoSuchFunction);
  const std::optional<Slot> slot = call.Place().slot();
  return PrepareScript(call, slot ? *slot : AnySlot(call)) ? Forward(call) : Progress::kWait;
}

constexpr std::string_view kNote =
    "It runs on the shard of its declared keys, so any other key that it touches must share their "
    "slot, through a hash tag or a pin.";

constexpr std::array kRules = {
    Rule{.name = "eval", .way = ForwardScript, .note = kNote, .checked_by_shard = true},
    Rule{.name = "eval_ro", .way = ForwardScript, .note = kNote, .checked_by_shard = true},
    Rule{.name = "evalsha", .way = ForwardScript, .note = kNote, .checked_by_shard = true},
    Rule{.name = "evalsha_ro", .way = ForwardScript, .note = kNote, .checked_by_shard = true},
    Rule{.name = "fcall", .way = ForwardScript, .note = kNote, .checked_by_shard = true},
    Rule{.name = "fcall_ro", .way = ForwardScript, .note = kNote, .checked_by_shard = true},
};

}  // namespace

Rules ScriptRules() { return kRules; }

bool PrepareScript(const Call& call, Slot slot) {
  const std::string& name = call.command.name;
  if (name.starts_with("evalsha")) {
    return call.services.scripts.Prepare(call.session, call.args[1], slot);
  }
  if (name.starts_with("eval")) call.context().process.scripts.Add(call.args[1]);
  return true;
}

// Function names ignore letter case.
bool CallsOwnFunction(const Call& call) {
  return call.command.name.starts_with("fcall") &&
         IsWord(call.args[1].substr(0, kReservedPrefix.size()), kReservedPrefix);
}

}  // namespace keyway
