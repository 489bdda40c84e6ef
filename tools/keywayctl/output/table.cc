#include "tools/keywayctl/output/table.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr size_t kLongestKeyBytes = 1024;

void AppendColumn(const Table& table, size_t column, std::vector<std::string>& lines) {
  std::vector<std::string> texts = {ToUpper(table.columns[column])};
  std::ranges::replace(texts[0], '_', ' ');
  bool blank = true;
  bool numeric = false;
  for (const std::vector<Cell>& row : table.rows) {
    texts.push_back(row[column].text);
    blank = blank && texts.back() == Cell().text;
    numeric = numeric || std::holds_alternative<int64_t>(row[column].value);
  }
  if (blank) return;
  const size_t width = std::ranges::max(texts, {}, &std::string::size).size();
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string padding(width - texts[i].size(), ' ');
    lines[i] += (numeric ? padding + texts[i] : texts[i] + padding) + "  ";
  }
}

}  // namespace

Cell Cell::Text(std::string text) { return text.empty() ? Cell() : Cell{text, std::move(text)}; }

Cell Cell::Key(std::string_view bytes) {
  return {Printable(bytes, kLongestKeyBytes), Printable(bytes)};
}

Cell Cell::Server(const Address& address) { return Text(address.ToString()); }

Cell Cell::Servers(const std::vector<Address>& addresses) {
  std::vector<std::string> names(addresses.size());
  std::ranges::transform(addresses, names.begin(), &Address::ToString);
  return {names, names.empty() ? Cell().text : fmt::to_string(fmt::join(names, ","))};
}

Cell Cell::Number(uint64_t number) {
  return {static_cast<int64_t>(number), std::to_string(number)};
}

Cell Cell::Count(int64_t count) { return {count, FormatCount(count)}; }

Cell Cell::Bytes(int64_t bytes) { return {bytes, FormatBytes(bytes)}; }

Cell Cell::Time(std::time_t time) { return Text(fmt::format("{:%FT%T}Z", fmt::gmtime(time))); }

std::string Table::ToString() const {
  if (rows.empty()) return "";
  std::vector<std::string> lines(rows.size() + 1);
  for (size_t column = 0; column < columns.size(); ++column) AppendColumn(*this, column, lines);
  std::string text;
  for (const std::string& line : lines) {
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string FormatCount(int64_t count) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); count > 0 && end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string FormatCount(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : "s");
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"KB", "MB", "GB", "TB"};
  constexpr int kStep = 1024;
  if (bytes < kStep) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / kStep;
  size_t unit = 0;
  for (; amount >= kStep && unit + 1 < kUnits.size(); ++unit) amount /= kStep;
  return fmt::format("{:.1f} {}", amount, kUnits[unit]);
}

std::string FormatDuration(std::chrono::duration<double> duration) {
  const double seconds = duration.count();
  if (seconds < 1) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 60) return fmt::format("{:.1f} s", seconds);
  const auto whole = static_cast<int64_t>(seconds);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole % 3600 / 60);
}

}  // namespace keyway
