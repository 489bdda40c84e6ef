#include "common/config/suggest.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace keyway {
namespace {

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view LastPart(std::string_view key) { return key.substr(key.rfind('.') + 1); }

std::string HowToWrite(std::string_view key) {
  const size_t dot = key.find('.');
  const std::string name = "'" + std::string(LastPart(key)) + "'";
  if (dot == std::string_view::npos) return name + " at the top level";
  return name + " indented under '" + std::string(key.substr(0, dot)) + ":'";
}

}  // namespace

std::string ExplainUnknownKey(std::string_view name, const std::vector<std::string>& known) {
  if (name.ends_with("...")) return "expected 'key: value', with a space after the colon";
  const std::string section = std::string(name.substr(0, name.find('.')));
  for (const std::string& key : known) {
    if (key.starts_with(std::string(name) + '.')) return "expected keys such as " + HowToWrite(key);
  }
  // The right word in the wrong section is nearer than any misspelling.
  const auto distance = [&](const std::string& key) {
    return std::pair(EditDistance(LastPart(name), LastPart(key)), EditDistance(name, key));
  };
  const std::string& nearest = *std::ranges::min_element(known, {}, distance);
  const size_t edits = distance(nearest).first;
  if (edits > 0 && std::ranges::count(known, section) > 0) {
    return "'" + section + "' takes a value, not keys of its own";
  }
  if (edits > (LastPart(name).size() + 1) / 2) return "unknown key; see docs/configuration.md";
  const bool plain = name == section && nearest == LastPart(nearest);
  return "unknown key; did you mean " + (plain ? "'" + nearest + "'" : HowToWrite(nearest)) + '?';
}

}  // namespace keyway
