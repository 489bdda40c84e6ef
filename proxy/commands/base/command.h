#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/async/task.h"
#include "common/resp/request_framer.h"
#include "proxy/stats/request_stats.h"

namespace keyway {

struct Call;
class Placement;

enum class Outcome {
  kTaken,  // the request has its place among the client's replies
  kWait,   // nothing was done: offer the request again when the client is woken
};

// A way to run commands. There is one file for each.
using Way = Outcome (*)(const Call& call);
// Works out one command's encoded reply. It must not throw.
using Errand = Task<std::string> (*)(const Call& call);
// Appends the positions of a command's keys. For malformed arguments it may append none.
using KeyFinder = void (*)(Args args, std::vector<uint32_t>& positions);
// Adds all that a command touches, as if `database` were selected.
using Placer = void (*)(Args args, int database, Placement& placement);

// What becomes of a command between MULTI and EXEC.
enum class InMulti : uint8_t {
  kSend,   // it goes to the transaction's shard
  kAside,  // it touches no key, so its errand runs just after the transaction
  kAlone,  // its errand spans shards, so it cannot share a transaction with commands that have keys
  kNow,    // it is not queued
  kRefuse,  // it aborts the transaction
};

// What Keyway knows of a command beyond what the servers say of it.
struct Rule {
  std::string_view name;  // in lower case; a subcommand is "client|setname"
  Way way = nullptr;
  Errand errand = nullptr;  // for the ways that run one
  InMulti in_multi = InMulti::kSend;
  // How it differs from one Redis, or why it is refused. The docs list these.
  std::string_view note;
  // It goes whole to one shard, as the client's user, so that shard checks the user's rights.
  bool checked_by_shard = false;
  bool runs_lua = false;  // so its request needs a Seal
  // If not 0, Keyway supplies this subcommand, with this arity, where the servers lack it.
  int own_arity = 0;
  KeyFinder find_keys = nullptr;  // where the servers' key specs are wrong or incomplete
  Placer place = nullptr;         // where it touches more than its keys in the selected database
};
using Rules = std::span<const Rule>;

struct RuleBook {
  std::vector<Rule> by_name;
  // For a command that is not named there:
  Rule by_keys;       // the servers say where its keys are
  Rule blocking;      // likewise, but it may block
  Rule help;          // it is a HELP subcommand
  Rule unclassified;  // anything else
};

// Where some of a command's keys are, as COMMAND describes it.
struct KeySpec {
  // The search starts at argument `start`; with a keyword, after the first one from there.
  int start = 0;
  std::string keyword;
  // With a count, that argument holds the number of keys, which begin at `first`. Otherwise they
  // run to `last`, which counts from the end if negative. All are relative to the start.
  bool counted = false;
  int count_at = 0;
  int first = 0;
  int last = 0;
  int step = 1;
  int share = 0;  // if 2, only the first half of the remaining arguments are keys
  bool writes = false;
};

// A row of the command table.
struct Command {
  bool Accepts(size_t arguments) const {
    const auto count = static_cast<int64_t>(arguments);
    return arity >= 0 ? count == arity : count >= -arity;
  }

  const Rule* rule = nullptr;
  int arity = 0;
  uint32_t only_key = 0;  // its position, if the command has exactly one
  bool writes = true;     // may write; false only if the servers call it read-only
  bool needs_login = true;
  bool no_multi = false;     // the servers refuse it inside MULTI, as Valkey 9 does WATCH
  bool needs_rights = true;  // false if the servers, and so their ACLs, do not know it
  RequestStats* traffic = nullptr;
  std::string name;
  std::vector<KeySpec> keys;
  std::vector<Command> subcommands;
};

}  // namespace keyway
