#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proxy/commands/base/command_table.h"

namespace keyway {

// A key as a script spells it out, such as `'user:' .. ARGV[1]`.
struct KeyRecipe {
  struct Term {
    enum class Kind { kText, kKeys, kArgv };
    Kind kind = Kind::kText;
    std::string text;
    size_t index = 0;  // from 1, as in Lua
  };

  // The key for these KEYS and ARGV, or "" if one that it needs is missing, or is empty, which is
  // how a script is told "none".
  std::string Make(Args keys, Args argv) const;

  std::vector<Term> terms;
};

// What a script's text shows of the keys that it uses. It sees only calls whose command is a
// literal, and nothing that goes through a variable.
struct ScriptKeys {
  static ScriptKeys Read(std::string_view source, const CommandTable& table);

  std::string keyed_command;  // the first that needs keys or all shards, or ""
  bool mentions_keys = false;
  bool branches_first = false;        // before it spells out any key
  std::vector<KeyRecipe> undeclared;  // commands' first keys, but for those that are just KEYS[n]
};

}  // namespace keyway
