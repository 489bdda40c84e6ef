#include "tools/keywayctl/output/output.h"

#include <nlohmann/json.hpp>

#include "common/base/error.h"

namespace keyway {
namespace {

using Json = nlohmann::ordered_json;

Json ToJson(const Cell& cell) {
  const auto convert = []<typename Value>(const Value& value) {
    if constexpr (std::is_same_v<Value, std::monostate>) {
      return Json();
    } else {
      return Json(value);
    }
  };
  return std::visit(convert, cell.value);
}

}  // namespace

Output::Output(bool json)
    : object_(json ? std::make_unique<Json>(Json::object()) : nullptr),
      stream_(json ? nullptr : stdout) {}

Output::~Output() = default;

void Output::Print(std::string_view line) { Write(stream_, std::string(line) + '\n'); }

void Output::Set(const std::string& name, const Cell& cell) {
  if (object_) (*object_)[name] = ToJson(cell);
}

void Output::Show(const Table& table) {
  if (!table.rows.empty()) Print(table.ToString());
  if (!object_) return;
  Json& rows = (*object_)[table.name] = Json::array();
  for (const std::vector<Cell>& cells : table.rows) {
    Json& row = rows.emplace_back();
    for (size_t i = 0; i < cells.size(); ++i) row[table.columns[i]] = ToJson(cells[i]);
  }
}

void Output::Conclude(const std::string& message) {
  Print(message);
  Set("message", Cell::Text(message));
}

void Output::Fail(const std::string& message) {
  Write(stderr, "keywayctl: " + message + '\n');
  Set("error", Cell::Text(message));
}

void Output::Dump(std::string_view document) {
  object_.reset();
  Write(stdout, document);
}

void Output::Finish() {
  if (object_) Write(stdout, object_->dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
  if (std::ferror(stdout) != 0) throw Error("cannot write to standard output");
}

void Output::Narrate() {
  if (object_) stream_ = stderr;
}

void Write(std::FILE* stream, std::string_view text) {
  if (stream == nullptr) return;
  // A failure stays in the stream's error flag.
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stream));
  static_cast<void>(std::fflush(stream));
}

}  // namespace keyway
