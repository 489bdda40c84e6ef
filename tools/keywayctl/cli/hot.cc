// The one command that asks a proxy rather than the shards.

#include <fmt/core.h>
#include <httplib.h>

#include <nlohmann/json.hpp>

#include "common/base/text.h"
#include "tools/keywayctl/cli/commands.h"

namespace keyway::command {
namespace {

constexpr int kOk = 200;
constexpr size_t kLongestTextBytes = 1024;

std::string Fetch(const Address& admin, const Config& config) {
  httplib::Client client(admin.host, admin.port);
  client.set_connection_timeout(config.access.timeout);
  client.set_read_timeout(config.access.timeout);
  if (!config.admin_token.empty()) client.set_bearer_token_auth(config.admin_token);
  const httplib::Result result = client.Get("/api/hot");
  const std::string name = "the admin port " + admin.ToString();
  if (!result) throw Error("cannot reach " + name + ": " + httplib::to_string(result.error()));
  if (result->status == kOk) return result->body;
  throw Error(fmt::format("{} answered {}: {}", name, result->status,
                          Printable(result->body.substr(0, result->body.find('\n')))));
}

Cell ToCell(const std::string& column, const nlohmann::json& value) {
  if (value.is_string()) return Cell::Text(Printable(value.get<std::string>(), kLongestTextBytes));
  if (!value.is_number()) return {};
  const int64_t number = std::llround(value.get<double>());
  if (column == "slot") return Cell::Number(number);
  return column == "bytes" ? Cell::Bytes(number) : Cell::Count(number);
}

}  // namespace

Task<> Hot(AdminSession& session) {
  if (!session.config.admin) throw UsageError("hot needs a proxy's admin port: give --admin ADDR");
  const std::string body = Fetch(*session.config.admin, session.config);
  std::vector<Table> tables = {{"keys", {"key", "slot", "shard", "per_second"}},
                               {"slots", {"slot", "shard", "per_second"}},
                               {"big_replies", {"command", "key", "bytes", "count"}}};
  try {
    const nlohmann::json report = nlohmann::json::parse(body);
    for (Table& table : tables) {
      for (const nlohmann::json& item : report.at(table.name)) {
        std::vector<Cell>& row = table.rows.emplace_back();
        for (const std::string& column : table.columns) {
          row.push_back(ToCell(column, item.at(column)));
        }
      }
    }
  } catch (const nlohmann::json::exception&) {
    throw Error(session.config.admin->ToString() + " is not the admin port of a Keyway proxy");
  }
  for (const Table& table : tables) session.output.Show(table);
  if (tables.front().rows.empty()) session.output.Print("This proxy has seen no hot key lately.");
  co_return;
}

}  // namespace keyway::command
