#include "common/topology/server_facts.h"

#include <algorithm>
#include <map>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr int kOldestMajorVersion = 7;

std::vector<int> VersionNumbers(std::string_view version) {
  std::vector<int> numbers;
  for (const std::string_view part : Split(version, '.')) {
    numbers.push_back(ParseNumber<int>(part).value_or(0));
  }
  return numbers;
}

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

// The code of users' libraries, by name.
Task<std::map<std::string, std::string>> ListLibraries(Connection& server) {
  // Leaves out the map's long text, and with it any other name that starts with an underscore.
  Future<Reply> most = server.Call("FUNCTION", "LIST", "WITHCODE", "LIBRARYNAME", "[^_]*");
  const Reply underscored = co_await server.Call("FUNCTION", "LIST", "LIBRARYNAME", "_*");
  std::vector<Reply> lists;
  lists.push_back(co_await most);
  for (const Reply& library : underscored.items) {
    const std::string& name = library.Field("library_name").text;
    if (name.starts_with(kReservedPrefix)) continue;
    lists.push_back(co_await server.Call("FUNCTION", "LIST", "WITHCODE", "LIBRARYNAME", name));
  }
  std::map<std::string, std::string> libraries;
  for (const Reply& list : lists) {
    for (const Reply& library : list.items) {
      libraries[library.Field("library_name").text] = library.Field("library_code").text;
    }
  }
  co_return libraries;
}

}  // namespace

void RequireSupportedVersion(const Connection& server) {
  const std::string& version = server.hello().Field("version").text;
  const std::vector<int> numbers = VersionNumbers(version);
  if (!numbers.empty() && numbers.front() >= kOldestMajorVersion) return;
  throw UsageError(server.address().ToString() + " runs version " + Printable(version) +
                   "; Keyway needs Redis 7.0 or later, or Valkey 7.2 or later");
}

Task<std::string> ReadSetting(Connection& server, std::string_view name) {
  const Reply settings = co_await server.Try("CONFIG", "GET", name);
  co_return settings.Field(name).text;
}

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

Task<> CopyFunctions(Connection& source, Connection& target, FunctionCopy how) {
  auto target_libraries = ListLibraries(target);
  const auto wanted = co_await ListLibraries(source);
  const auto present = co_await target_libraries;
  for (const auto& library : wanted) {
    const auto found = present.find(library.first);
    if (found != present.end() && found->second == library.second) continue;
    if (how != FunctionCopy::kMissing) {
      co_await target.Call("FUNCTION", "LOAD", "REPLACE", library.second);
    } else if (found == present.end()) {
      co_await target.Try("FUNCTION", "LOAD", library.second);  // another proxy may be first
    }
  }
}

Task<> CopyEventSetting(Connection& source, Connection& target) {
  constexpr std::string_view kSetting = "notify-keyspace-events";
  const std::string wanted = co_await ReadSetting(source, kSetting);
  const std::string present = co_await ReadSetting(target, kSetting);
  if (!wanted.empty() && present.empty()) co_await target.Try("CONFIG", "SET", kSetting, wanted);
}

Task<> LoadScripts(Connection& server, std::vector<std::shared_ptr<const std::string>> scripts) {
  std::vector<Future<Reply>> replies;
  replies.reserve(scripts.size());
  for (const auto& script : scripts) replies.push_back(server.Try("SCRIPT", "LOAD", *script));
  for (Future<Reply>& reply : replies) co_await reply;
}

std::vector<Address> OnlineReplicas(std::string_view info, const Address& primary) {
  std::vector<Address> replicas;
  for (int i = 0;; ++i) {
    const std::string_view line = InfoField(info, "slave" + std::to_string(i));
    if (line.empty()) return replicas;
    const uint16_t port = ParseNumber<uint16_t>(PairField(line, "port", ',')).value_or(0);
    if (port == 0 || PairField(line, "state", ',') != "online") continue;
    replicas.push_back(
        {.host = std::string(PairField(line, "ip", ',')), .port = port, .tls = primary.tls});
  }
}

}  // namespace keyway
