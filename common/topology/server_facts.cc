#include "common/topology/server_facts.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/topology/server_info.h"

namespace keyway {
namespace {

template <typename Number>
void ParseSetting(const Reply& settings, std::string_view name, Number& value) {
  value = ParseNumber<Number>(settings.Field(name).text).value_or(value);
}

Task<bool> NeedsPassword(Loop& loop, Address address, Access access) {
  if (access.credentials == Credentials()) co_return false;
  access.credentials = Credentials();
  try {
    co_await Connection::Open(loop, address, access, "keyway-probe");
  } catch (const ServerError& error) {
    if (!error.reply.starts_with("NOAUTH")) throw;
    co_return true;
  }
  co_return false;
}

std::vector<std::string_view> CommandNames(const Reply& commands) {
  std::vector<std::string_view> names;
  for (const Reply& command : commands.items) names.emplace_back(command[0].text);
  std::ranges::sort(names);
  return names;
}

}  // namespace

Task<ServerFacts> ReadServerFacts(Loop& loop, Connection& server, Access access) {
  Future<Reply> info_reply = server.Call("INFO", "server");
  Future<Reply> settings_reply =
      server.Try("CONFIG", "GET", "databases", "proto-max-bulk-len", "client-query-buffer-limit");
  Reply commands = co_await server.Call("COMMAND");
  const Reply info = co_await info_reply;
  const Reply settings = co_await settings_reply;
  ServerFacts facts;
  facts.server = server.hello().Field("server").text;
  facts.version = InfoField(info.text, "redis_version");
  ParseSetting(settings, "databases", facts.databases);
  ParseSetting(settings, "proto-max-bulk-len", facts.max_bulk_bytes);
  ParseSetting(settings, "client-query-buffer-limit", facts.max_request_bytes);
  facts.commands = std::make_shared<const Reply>(std::move(commands));
  facts.needs_password = co_await NeedsPassword(loop, server.address(), access);
  co_return facts;
}

ServerFacts CombineFacts(const std::vector<ServerFacts>& servers, const ServerFacts& previous) {
  if (servers.empty()) return previous;
  ServerFacts least = std::ranges::min(
      servers, {}, [](const ServerFacts& facts) { return VersionNumbers(facts.version); });
  for (const ServerFacts& facts : servers) {
    least.databases = std::min(least.databases, facts.databases);
    least.max_bulk_bytes = std::min(least.max_bulk_bytes, facts.max_bulk_bytes);
    least.max_request_bytes = std::min(least.max_request_bytes, facts.max_request_bytes);
    least.needs_password &= facts.needs_password;
  }
  if (previous.commands && previous.commands != least.commands &&
      previous.version == least.version &&
      CommandNames(*previous.commands) == CommandNames(*least.commands)) {
    least.commands = previous.commands;
  }
  return least;
}

}  // namespace keyway
