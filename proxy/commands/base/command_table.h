#pragma once

#include <array>
#include <vector>

#include "common/base/text.h"
#include "common/resp/reply.h"
#include "proxy/commands/base/command.h"
#include "proxy/stats/worker_stats.h"

namespace keyway {

// The servers' commands, each with the rule by which Keyway runs it. A command that has no rule of
// its own is forwarded if the servers say where its keys are, and refused otherwise.
class CommandTable {
 public:
  // `described` is the reply to COMMAND. Requests are counted in `stats`.
  CommandTable(const Reply& described, const RuleBook& rules, WorkerStats& stats);

  // Takes a name in any letter case. Returns null for an unknown command.
  const Command* Find(std::string_view name) const {
    if (name.empty()) return nullptr;
    for (size_t i = Hash(name);; i = (i + 1) % kBuckets) {
      const Command* command = buckets_[i];
      if (command == nullptr || IsWord(name, command->name)) return command;
    }
  }
  static const Command* FindSubcommand(const Command& container, std::string_view name);

  const std::vector<Command>& commands() const { return commands_; }
  // Stands in for a command that is not in the table.
  const Command& unknown() const { return unknown_; }

 private:
  static constexpr size_t kBuckets = 4096;

  static size_t Hash(std::string_view name) {
    const auto letter = [name](size_t i) { return static_cast<uint32_t>(name[i] & 0x1f); };
    const size_t size = name.size();
    const uint32_t mixed = letter(0) | letter(size / 4 + (size > 1 ? 1 : 0)) << 5 |
                           letter(size / 2) << 10 | letter(size - 1) << 15 |
                           static_cast<uint32_t>(size) << 20;
    return (mixed * 0x9e3779b1U >> 20) % kBuckets;
  }

  std::vector<Command> commands_;
  std::array<const Command*, kBuckets> buckets_{};
  Command unknown_;
};

}  // namespace keyway
