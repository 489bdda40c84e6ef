#include "proxy/commands/scripts/scripts.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// The first command that a script calls by a literal name and that needs keys or all shards.
const Command* FindKeyedCall(const CommandTable& table, std::string_view source) {
  constexpr std::string_view kCall = "call";
  for (size_t at = 0; (at = source.find(kCall, at)) != std::string_view::npos;) {
    const std::string_view before = source.substr(0, at);
    at += kCall.size();
    const size_t quote = source.find_first_not_of("( \t\r\n", at);
    if (quote == std::string_view::npos || (source[quote] != '\'' && source[quote] != '"') ||
        !(before.ends_with(".") || before.ends_with(".p"))) {
      continue;
    }
    const std::string_view rest = source.substr(quote + 1);
    const Command* command = table.Find(rest.substr(0, rest.find(source[quote])));
    if (command == nullptr || command->name.ends_with("publish")) continue;
    if (!command->keys.empty() || command->rule->in_multi == InMulti::kAlone) return command;
  }
  return nullptr;
}

// A script that declares no key runs on any shard, where it would find or leave the wrong keys.
std::string CheckKeylessScript(const Call& call) {
  if (PinnedSlot(call.topology().pins, call.session.database())) return "";
  ScriptStore::Body known;
  std::string_view source = call.args[1];
  if (call.command.name.starts_with("evalsha")) {
    known = call.context().process.scripts.Find(ToLower(source));
    source = known ? std::string_view(*known) : "";
  }
  // One that refers to KEYS may well touch nothing when there are none.
  const Command* keyed = FindKeyedCall(call.services.table(), source);
  if (keyed == nullptr || source.find("KEYS[") != std::string_view::npos ||
      source.find("(KEYS)") != std::string_view::npos) {
    return "";
  }
  return resp::ErrorReply("ERR the script calls '" + keyed->name +
                          "' but declares no key, so Keyway cannot tell its shard. Pass its keys "
                          "in KEYS, or pin the database (keywayctl pin)");
}

Outcome ForwardScript(const Call& call) {
  if (const std::string error = CheckScript(call); !error.empty()) return call.Answer(error);
  const std::optional<Slot> slot = call.Place().slot();
  return PrepareScript(call, slot ? *slot : AnySlot(call)) ? Forward(call) : Outcome::kWait;
}

constexpr std::string_view kNote =
    "It runs on the shard of its declared keys, so any other key that it touches must share their "
    "slot, through a hash tag or a pin. An EVAL that plainly uses keys and declares none is "
    "refused.";

constexpr Rule Scripted(std::string_view name) {
  return {.name = name,
          .way = ForwardScript,
          .note = kNote,
          .checked_by_shard = true,
          .runs_lua = true};
}

constexpr std::array kScriptRules = {Scripted("eval"),    Scripted("eval_ro"),
                                     Scripted("evalsha"), Scripted("evalsha_ro"),
                                     Scripted("fcall"),   Scripted("fcall_ro")};

}  // namespace

Rules ScriptRules() { return kScriptRules; }

bool PrepareScript(const Call& call, Slot slot) {
  const std::string& name = call.command.name;
  if (name.starts_with("evalsha")) {
    return call.services.scripts.Prepare(call.session, call.args[1], slot);
  }
  if (name.starts_with("eval")) call.context().process.scripts.Add(call.args[1]);
  return true;
}

std::string CheckScript(const Call& call) {
  if (call.command.name.starts_with("eval") && call.args[2] == "0") return CheckKeylessScript(call);
  // Function names ignore letter case.
  const bool is_own = call.command.name.starts_with("fcall") &&
                      IsWord(call.args[1].substr(0, kReservedPrefix.size()), kReservedPrefix);
  return is_own ? "-ERR Function not found\r\n" : "";
}

}  // namespace keyway
