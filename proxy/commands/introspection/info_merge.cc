#include "proxy/commands/introspection/info_merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "common/base/text.h"
#include "common/resp/reply.h"

namespace keyway {
namespace {

using Values = std::vector<std::string_view>;

// The values that the servers give for each name, in the order in which the names first appear.
class Columns {
 public:
  void Add(std::string_view pair, char separator) {
    const size_t at = pair.find(separator);
    if (at == std::string_view::npos) return;
    Values& values = values_[pair.substr(0, at)];
    if (values.empty()) names_.push_back(pair.substr(0, at));
    values.push_back(pair.substr(at + 1));
  }

  const Values& names() const { return names_; }
  const Values& operator[](std::string_view name) { return values_[name]; }

 private:
  Values names_;
  std::map<std::string_view, Values> values_;
};

enum class Merge { kSum, kMost, kLeast, kMean };

Merge MergeOf(std::string_view name) {
  constexpr std::array<std::string_view, 14> kPartsOfMost = {
      "_in_progress", "_scheduled", "_enabled",  "_running",   "_time_sec", "_age", "latest_",
      "pubsub",       "number_of_", "fork_perc", "_peak_time", "p5",        "p9",   "_max"};
  const auto has = [name](std::string_view part) { return name.find(part) != name.npos; };
  if (name == "rdb_last_save_time") return Merge::kLeast;
  if (std::ranges::any_of(kPartsOfMost, has)) return Merge::kMost;
  const bool mean = name.ends_with("_ratio") || name.ends_with("_perc") || name == "avg_ttl";
  return mean ? Merge::kMean : Merge::kSum;
}

double Sum(const Values& values) {
  double sum = 0;
  for (const std::string_view value : values) sum += ParseNumber<double>(value).value_or(0);
  return sum;
}

// What is not a number is taken from the first server, unless another reports an error.
std::string MergeScalars(std::string_view name, const Values& values) {
  const std::string_view unit = values[0].ends_with('%') ? "%" : "";
  std::vector<double> numbers;
  for (std::string_view value : values) {
    if (value.ends_with('%')) value.remove_suffix(1);
    const std::optional<double> number = ParseNumber<double>(value);
    if (!number) return std::string(std::ranges::count(values, "err") > 0 ? "err" : values[0]);
    numbers.push_back(*number);
  }
  if (name == "maxmemory" && std::ranges::min(numbers) == 0) return "0";  // no limit
  const Merge merge = MergeOf(name);
  double result = std::reduce(numbers.begin(), numbers.end());
  if (merge == Merge::kMean) result /= static_cast<double>(numbers.size());
  if (merge == Merge::kMost) result = std::ranges::max(numbers);
  if (merge == Merge::kLeast) result = std::ranges::min(numbers);
  const size_t point = values[0].find('.');
  const size_t decimals = point == values[0].npos ? 0 : values[0].size() - unit.size() - point - 1;
  return fmt::format("{:.{}f}{}", result, decimals, unit);
}

// For values such as "keys=3,expires=1".
std::string MergeLists(const Values& lists) {
  Columns columns;
  for (const std::string_view list : lists) {
    for (const std::string_view pair : Split(list, ',')) columns.Add(pair, '=');
  }
  std::string merged;
  for (const std::string_view name : columns.names()) {
    const std::string value =
        name == "usec_per_call"
            ? fmt::format("{:.2f}", Sum(columns["usec"]) / std::max(1.0, Sum(columns["calls"])))
            : MergeScalars(name, columns[name]);
    merged += fmt::format("{}{}={}", merged.empty() ? "" : ",", name, value);
  }
  return merged;
}

std::string HumanBytes(double bytes) {
  constexpr std::string_view kUnits = "BKMGTPE";
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f}{}", bytes, unit == 0 ? 0 : 2, kUnits[unit]);
}

std::string MergeField(std::string_view name, Columns& columns) {
  constexpr std::string_view kHuman = "_human";
  if (name.ends_with(kHuman)) {
    const std::string_view exact = name.substr(0, name.size() - kHuman.size());
    if (!columns[exact].empty()) return HumanBytes(Sum({MergeScalars(exact, columns[exact])}));
  }
  const Values& values = columns[name];
  return values[0].find('=') != values[0].npos ? MergeLists(values) : MergeScalars(name, values);
}

Values SectionLines(std::string_view text, std::string_view title) {
  const size_t start = text.find(fmt::format("# {}\r\n", title));
  if (start == std::string_view::npos) return {};
  text.remove_prefix(text.find('\n', start) + 1);
  Values lines = Split(text.substr(0, text.find("\r\n# ")), '\n');
  for (std::string_view& line : lines) line = line.substr(0, line.find('\r'));
  return lines;
}

}  // namespace

InfoFields MergeInfoSection(const std::vector<std::string>& texts, std::string_view title) {
  InfoFields fields;
  Columns columns;
  for (const std::string& text : texts) {
    for (const std::string_view line : SectionLines(text, title)) columns.Add(line, ':');
    if (title != "Modules") continue;
    // Each line has the same name, and each shard the same modules.
    for (const std::string_view module : columns["module"]) fields.emplace_back("module", module);
    return fields;
  }
  for (const std::string_view name : columns.names()) {
    fields.emplace_back(name, MergeField(name, columns));
  }
  return fields;
}

}  // namespace keyway
