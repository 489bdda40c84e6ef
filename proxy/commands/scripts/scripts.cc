#include "proxy/commands/scripts/scripts.h"

#include <unordered_map>

#include "proxy/commands/base/rules.h"
#include "proxy/commands/scripts/lua_source.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// What an EVAL's or EVALSHA's script shows, or null if this process has not seen its text.
const ScriptKeys* Examine(const Call& call) {
  constexpr size_t kMaxRememberedBytes = 4 << 20;
  thread_local std::unordered_map<size_t, ScriptKeys> remembered;
  thread_local size_t remembered_bytes = 0;
  const std::string_view script = call.args[1];
  const bool is_sha = call.command.name.starts_with("evalsha");
  const size_t hash = std::hash<std::string_view>()(script) + (is_sha ? 1 : 0);
  if (const auto found = remembered.find(hash); found != remembered.end()) return &found->second;
  ScriptStore::Body body;
  if (is_sha) {
    body = call.context().process.scripts.Find(script);
    if (!body) return nullptr;
  }
  const std::string_view source = body ? *body : script;
  if (remembered_bytes > kMaxRememberedBytes) {
    remembered.clear();
    remembered_bytes = 0;
  }
  remembered_bytes += sizeof(ScriptKeys) + source.size();
  return &remembered.emplace(hash, ScriptKeys::Read(source, call.services.table())).first->second;
}

// A script that declares no key runs on any shard, where it would find or leave the wrong keys. But
// one that refers to KEYS may well touch nothing when there are none.
std::string CheckKeylessScript(const Call& call, const ScriptKeys& script) {
  const auto names_key = [&call](const KeyRecipe& recipe) {
    return !recipe.Make({}, call.args.subspan(3)).empty();
  };
  if (script.keyed_command.empty() || PinnedSlot(call.topology().pins, call.session.database())) {
    return "";
  }
  if (script.mentions_keys &&
      (script.branches_first || std::ranges::none_of(script.undeclared, names_key))) {
    return "";
  }
  return resp::ErrorReply("ERR the script calls '" + script.keyed_command +
                          "' but declares no key, so Keyway cannot tell its shard. Pass its keys "
                          "in KEYS, or pin the database (keywayctl pin)");
}

std::string CheckUndeclaredKeys(const Call& call, const ScriptKeys& script, size_t key_count) {
  const Args keys = call.args.subspan(3, key_count);
  for (const KeyRecipe& recipe : script.undeclared) {
    const std::string key = recipe.Make(keys, call.args.subspan(3 + key_count));
    if (key.empty()) continue;
    Placement placement(call.topology().pins);
    placement.Add(keys[0], call.session.database());
    placement.Add(key, call.session.database());
    if (placement.crosses_slots()) return placement.CrossSlotError();
  }
  return "";
}

Outcome ForwardScript(const Call& call) {
  if (const std::string error = CheckScript(call); !error.empty()) return call.Answer(error);
  const std::optional<Slot> slot = call.Place().slot();
  return PrepareScript(call, slot ? *slot : AnySlot(call)) ? Forward(call) : Outcome::kWait;
}

constexpr std::string_view kNote =
    "It runs on the shard of its declared keys, so any other key that it touches must share their "
    "slot, through a hash tag or a pin. See [Scripts](#scripts).";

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
  if (!call.command.rule->runs_lua) return "";
  if (call.command.name.starts_with("fcall")) {
    // Function names ignore letter case.
    const bool is_own = IsWord(call.args[1].substr(0, kReservedPrefix.size()), kReservedPrefix);
    return is_own ? "-ERR Function not found\r\n" : "";
  }
  const ScriptKeys* script = Examine(call);
  const std::optional<size_t> key_count = ParseNumber<size_t>(call.args[2]);
  if (script == nullptr || !key_count || *key_count > call.args.size() - 3) return "";
  return *key_count == 0 ? CheckKeylessScript(call, *script)
                         : CheckUndeclaredKeys(call, *script, *key_count);
}

}  // namespace keyway
