#include "proxy/commands/scripts/lua_source.h"

#include <cctype>
#include <utility>

namespace keyway {
namespace {

// Each run of a script makes its keys anew, so these bound that work. What is past them is not
// seen.
constexpr size_t kMaxRecipes = 256;
constexpr size_t kMaxTerms = 32;
constexpr size_t kMaxMadeKeyBytes = 4096;

bool IsNamePart(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool IsQuote(char c) { return c == '"' || c == '\''; }

// The size of the `[[...]]` or `[=[...]=]` that `text` starts with, or 0.
size_t LongBracketSize(std::string_view text) {
  const size_t level = text.starts_with('[') ? text.find_first_not_of('=', 1) : text.npos;
  if (level == text.npos || text[level] != '[') return 0;
  const size_t end = text.find(']' + std::string(level - 1, '=') + ']', level);
  return end == text.npos ? text.size() : end + level + 1;
}

// The size of the comment, string, name, number or sign that `text` starts with.
size_t TokenSize(std::string_view text) {
  if (text.starts_with("--")) {
    const size_t size = LongBracketSize(text.substr(2));
    return size > 0 ? 2 + size : text.find('\n');
  }
  if (IsNamePart(text[0])) return std::ranges::find_if_not(text, IsNamePart) - text.begin();
  if (text.starts_with("..") || text.starts_with("==")) return 2;
  if (!IsQuote(text[0])) return std::max<size_t>(LongBracketSize(text), 1);
  size_t end = 1;
  while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

// Lua source, without its blanks and comments.
class Tokens {
 public:
  explicit Tokens(std::string_view source) : rest_(source) { Take(); }

  bool empty() const { return next_.empty(); }
  std::string_view Take() {
    const std::string_view taken = next_;
    do {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
      next_ = rest_.substr(0, rest_.empty() ? 0 : TokenSize(rest_));
      rest_.remove_prefix(next_.size());
    } while (next_.starts_with("--"));
    return taken;
  }
  // These take nothing unless it is what they ask for.
  bool Skip(std::string_view token) { return next_ == token && !Take().empty(); }
  std::optional<std::string_view> TakeString() {
    if (next_.size() < 2 || !IsQuote(next_[0]) || next_.find('\\') != next_.npos)
      return std::nullopt;
    const std::string_view quoted = Take();
    return quoted.substr(1, quoted.size() - 2);
  }

 private:
  std::string_view rest_;
  std::string_view next_;
};

std::optional<KeyRecipe::Term> TakeTerm(Tokens& tokens) {
  using Term = KeyRecipe::Term;
  if (const auto text = tokens.TakeString()) return Term{.text = std::string(*text)};
  const bool keys = tokens.Skip("KEYS");
  if ((!keys && !tokens.Skip("ARGV")) || !tokens.Skip("[")) return std::nullopt;
  const std::optional<size_t> index = ParseNumber<size_t>(tokens.Take());
  if (!index || !tokens.Skip("]")) return std::nullopt;
  return Term{.kind = keys ? Term::Kind::kKeys : Term::Kind::kArgv, .index = *index};
}

// Returns nothing unless the next argument is made of terms alone, and is more than a declared key.
std::optional<KeyRecipe> ReadUndeclaredKey(Tokens tokens) {
  KeyRecipe recipe;
  if (!tokens.Skip(",")) return std::nullopt;
  do {
    std::optional<KeyRecipe::Term> term = TakeTerm(tokens);
    if (!term || recipe.terms.size() == kMaxTerms) return std::nullopt;
    recipe.terms.push_back(std::move(*term));
  } while (tokens.Skip(".."));
  const bool declared =
      recipe.terms.size() == 1 && recipe.terms[0].kind == KeyRecipe::Term::Kind::kKeys;
  if (declared || (!tokens.Skip(",") && !tokens.Skip(")"))) return std::nullopt;
  return recipe;
}

// Whether the script might change or shadow KEYS or ARGV, as `table.remove(ARGV, 1)` does.
bool MayAlter(std::string_view source, std::string_view table) {
  size_t depth = 0;  // of the brackets from one that indexes the table
  bool only_reads = false;
  for (Tokens tokens(source); !tokens.empty();) {
    const std::string_view token = tokens.Take();
    if ((token == table && tokens.Skip("[")) || (depth > 0 && token == "[")) {
      ++depth;
    } else if (token == table && !only_reads) {
      return true;
    } else if (depth > 0 && token == "]") {
      if (--depth == 0 && tokens.Skip("=")) return true;
    }
    only_reads =
        token == "#" || ((token == "unpack" || token.ends_with("pairs")) && tokens.Skip("("));
  }
  return false;
}

void DropRecipesWith(KeyRecipe::Term::Kind kind, std::vector<KeyRecipe>& recipes) {
  std::erase_if(recipes, [kind](const KeyRecipe& recipe) {
    return std::ranges::count(recipe.terms, kind, &KeyRecipe::Term::kind) > 0;
  });
}

bool StartsWithKey(const Command& command) {
  return std::ranges::any_of(command.keys, [](const KeySpec& spec) {
    return spec.start == 1 && spec.keyword.empty() && !spec.counted;
  });
}

}  // namespace

std::string KeyRecipe::Make(Args keys, Args argv) const {
  std::string key;
  for (const Term& term : terms) {
    std::string_view part = term.text;
    if (term.kind != Term::Kind::kText) {
      const Args table = term.kind == Term::Kind::kKeys ? keys : argv;
      if (term.index == 0 || term.index > table.size() || table[term.index - 1].empty()) return "";
      part = table[term.index - 1];
    }
    if (key.size() + part.size() > kMaxMadeKeyBytes) return "";
    key += part;
  }
  return key;
}

ScriptKeys ScriptKeys::Read(std::string_view source, const CommandTable& table) {
  ScriptKeys found;
  std::string_view token;
  for (Tokens tokens(source); !tokens.empty();) {
    const std::string_view object = std::exchange(token, tokens.Take());
    found.mentions_keys |= token == "KEYS";
    found.branches_first |=
        found.undeclared.empty() && (token == "if" || token == "for" || token == "while");
    if (token != "." || !(tokens.Skip("call") || tokens.Skip("pcall"))) continue;
    tokens.Skip("(");
    const Command* command = table.Find(tokens.TakeString().value_or(""));
    if (command == nullptr || command->name.ends_with("publish")) continue;
    if (command->keys.empty() && command->rule->in_multi != InMulti::kAlone) continue;
    if (found.keyed_command.empty()) found.keyed_command = command->name;
    if (object != "redis" && object != "server") continue;  // a wrapper may rename the key
    if (!StartsWithKey(*command) || found.undeclared.size() == kMaxRecipes) continue;
    if (auto recipe = ReadUndeclaredKey(tokens)) found.undeclared.push_back(std::move(*recipe));
  }
  if (found.undeclared.empty()) return found;
  if (MayAlter(source, "KEYS")) DropRecipesWith(KeyRecipe::Term::Kind::kKeys, found.undeclared);
  if (MayAlter(source, "ARGV")) DropRecipesWith(KeyRecipe::Term::Kind::kArgv, found.undeclared);
  return found;
}

}  // namespace keyway
