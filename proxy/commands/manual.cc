#include "proxy/commands/manual.h"

#include <fmt/format.h>

#include <map>

#include "proxy/commands/rule_book.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

std::string Cell(std::string_view note) {
  std::string cell = ToUpper(note.substr(0, 1));
  for (const char c : note.substr(1)) cell += c == '|' ? std::string("\\|") : std::string(1, c);
  return note.ends_with('.') ? cell : cell + '.';
}

// One row for each note, in the order of the commands' names.
std::string Rows(bool refused) {
  std::vector<Rule> rules = TheRuleBook().by_name;
  std::ranges::sort(rules, {}, &Rule::name);
  std::vector<std::string_view> notes;
  std::map<std::string_view, std::vector<std::string>> names;
  for (const Rule& rule : rules) {
    if (rule.note.empty() || (rule.way == Refuse) != refused) continue;
    if (!names.contains(rule.note)) notes.push_back(rule.note);
    std::string name = ToUpper(rule.name);
    std::ranges::replace(name, '|', ' ');
    names[rule.note].push_back('`' + name + '`');
  }
  std::string rows;
  for (const std::string_view note : notes) {
    rows += fmt::format("| {} | {} |\n", fmt::join(names[note], ", "), Cell(note));
  }
  return rows;
}

}  // namespace

std::string ListCommandNotes() {
  return "## Commands that differ\n\n| Command | Difference |\n|---|---|\n" + Rows(false) +
         "\n## Commands that are refused\n\n| Command | Reason |\n|---|---|\n" + Rows(true);
}

}  // namespace keyway
