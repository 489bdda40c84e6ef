#include "proxy/commands/base/command_table.h"

#include <algorithm>
#include <optional>

namespace keyway {
namespace {

// The fields of one entry in the reply to COMMAND.
enum Field { kName, kArity, kFlags, kFirstKey, kLastKey, kStep, kKeySpecs = 8, kSubcommands };

bool Has(const Reply& flags, std::string_view flag) {
  return std::ranges::any_of(flags.items, [flag](const Reply& item) { return item.text == flag; });
}

int Integer(const Reply& map, std::string_view name) {
  return static_cast<int>(map.Field(name).integer);
}

// Returns nothing for a spec that does not say where all its keys are.
std::optional<KeySpec> ReadKeySpec(const Reply& described) {
  const Reply& begin = described.Field("begin_search");
  const Reply& find = described.Field("find_keys");
  const Reply& flags = described.Field("flags");
  if (begin.Field("type").text == "unknown" || find.Field("type").text == "unknown" ||
      Has(flags, "incomplete")) {
    return std::nullopt;
  }
  const Reply& from = begin.Field("spec");
  const Reply& keys = find.Field("spec");
  const std::string keyword = ToLower(from.Field("keyword").text);
  return KeySpec{.start = Integer(from, keyword.empty() ? "index" : "startfrom"),
                 .keyword = keyword,
                 .counted = find.Field("type").text == "keynum",
                 .count_at = Integer(keys, "keynumidx"),
                 .first = Integer(keys, "firstkey"),
                 .last = Integer(keys, "lastkey"),
                 .step = std::max(1, Integer(keys, "keystep")),
                 .share = Integer(keys, "limit"),
                 .writes = !Has(flags, "RO")};
}

// Returns whether the servers say where all the keys are.
bool ReadKeys(const Reply& described, Command& command) {
  for (const Reply& spec : described[kKeySpecs].items) {
    const std::optional<KeySpec> read = ReadKeySpec(spec);
    if (!read) return false;
    command.keys.push_back(*read);
  }
  // A module may find its keys with code of its own.
  const bool movable = Has(described[kFlags], "movablekeys");
  const auto is_fixed = [](const KeySpec& spec) { return !spec.counted && spec.keyword.empty(); };
  if (command.keys.size() == 1 && !movable && is_fixed(command.keys[0]) &&
      command.keys[0].last == 0 && command.keys[0].start < std::abs(command.arity)) {
    command.only_key = command.keys[0].start;
  }
  const bool opaque =
      movable && Has(described[kFlags], "module") && std::ranges::all_of(command.keys, is_fixed);
  return !command.keys.empty() && !opaque;
}

const Rule* FindRule(const std::vector<Rule>& rules, std::string_view name) {
  const auto found = std::ranges::find(rules, name, &Rule::name);
  return found == rules.end() ? nullptr : &*found;
}

void SupplySubcommands(Command& container, const std::vector<Rule>& rules, WorkerStats& stats) {
  for (const Rule& rule : rules) {
    if (rule.own_arity == 0 || !rule.name.starts_with(container.name + '|') ||
        std::ranges::count(container.subcommands, rule.name, &Command::name) > 0) {
      continue;
    }
    const std::string name(rule.name);
    container.subcommands.push_back({.rule = &rule,
                                     .arity = rule.own_arity,
                                     .needs_rights = false,
                                     .traffic = &stats.by_command[name],
                                     .name = name});
  }
}

// `inherited` is the rule of a subcommand's container, if it has one.
Command ReadCommand(const Reply& described, const RuleBook& rules, const Rule* inherited,
                    WorkerStats& stats) {
  const Reply& flags = described[kFlags];
  Command command{.arity = static_cast<int>(described[kArity].integer),
                  .writes = !Has(flags, "readonly"),
                  .needs_login = !Has(flags, "no_auth"),
                  .no_multi = Has(flags, "no_multi"),
                  .name = ToLower(described[kName].text)};
  command.traffic = &stats.by_command[command.name];
  const bool routable = ReadKeys(described, command);
  const Rule* own = FindRule(rules.by_name, command.name);
  for (const Reply& subcommand : described[kSubcommands].items) {
    command.subcommands.push_back(ReadCommand(subcommand, rules, own, stats));
  }
  if (!command.subcommands.empty()) SupplySubcommands(command, rules.by_name, stats);
  if (own != nullptr) {
    command.rule = own;
  } else if (command.name.ends_with("|help")) {
    command.rule = &rules.help;
  } else if (routable) {
    command.rule = Has(flags, "blocking") ? &rules.blocking : &rules.by_keys;
  } else {
    command.rule = inherited != nullptr ? inherited : &rules.unclassified;
  }
  if (command.rule->find_keys != nullptr || command.rule->place != nullptr) command.only_key = 0;
  return command;
}

}  // namespace

CommandTable::CommandTable(const Reply& described, const RuleBook& rules, WorkerStats& stats)
    : unknown_{
          .rule = &rules.unclassified, .traffic = &stats.by_command["unknown"], .name = "NULL"} {
  for (const Reply& entry : described.items) {
    if (commands_.size() == kBuckets / 2) break;
    if (entry.items.size() <= kSubcommands) continue;
    commands_.push_back(ReadCommand(entry, rules, nullptr, stats));
  }
  for (const Command& command : commands_) {
    size_t bucket = Hash(command.name);
    while (buckets_[bucket] != nullptr) bucket = (bucket + 1) % kBuckets;
    buckets_[bucket] = &command;
  }
}

const Command* CommandTable::FindSubcommand(const Command& container, std::string_view name) {
  for (const Command& subcommand : container.subcommands) {
    const std::string_view own =
        std::string_view(subcommand.name).substr(container.name.size() + 1);
    if (IsWord(name, own)) return &subcommand;
  }
  return nullptr;
}

}  // namespace keyway
