#include "common/topology/server_info.h"

#include <algorithm>

#include "common/base/text.h"

namespace keyway {

std::vector<int> VersionNumbers(std::string_view version) {
  std::vector<int> numbers;
  for (const std::string_view part : Split(version, '.')) {
    numbers.push_back(ParseNumber<int>(part).value_or(0));
  }
  return numbers;
}

void RequireSupportedVersion(const Connection& server) {
  constexpr int kOldestMajorVersion = 7;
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

int64_t InfoNumber(std::string_view info, std::string_view name) {
  return ParseNumber(InfoField(info, name)).value_or(0);
}

KeyCounts KeyCountsIn(std::string_view info) {
  KeyCounts counts;
  for (const std::string_view line : Split(info, '\n')) {
    if (!line.starts_with("db")) continue;
    const size_t colon = line.find(':');
    const auto database = ParseNumber<int>(line.substr(2, colon - 2));
    const int64_t keys = ParseNumber(PairField(line.substr(colon + 1), "keys", ',')).value_or(0);
    if (database && keys > 0) counts[*database] = keys;
  }
  return counts;
}

Task<KeyCounts> CountKeys(Connection& server) {
  const Reply info = co_await server.Call("INFO", "keyspace");
  co_return KeyCountsIn(info.text);
}

std::vector<std::string_view> ReplicaLines(std::string_view info) {
  std::vector<std::string_view> lines;
  while (true) {
    const std::string_view line = InfoField(info, "slave" + std::to_string(lines.size()));
    if (line.empty()) return lines;
    lines.push_back(line);
  }
}

int64_t ReplicationLagBytes(std::string_view info) {
  const int64_t written = InfoNumber(info, "master_repl_offset");
  int64_t lag = 0;
  for (const std::string_view line : ReplicaLines(info)) {
    lag = std::max(lag, written - ParseNumber(PairField(line, "offset", ',')).value_or(0));
  }
  return lag;
}

std::vector<Address> OnlineReplicas(std::string_view info, const Address& primary) {
  std::vector<Address> replicas;
  for (const std::string_view line : ReplicaLines(info)) {
    const uint16_t port = ParseNumber<uint16_t>(PairField(line, "port", ',')).value_or(0);
    if (port == 0 || PairField(line, "state", ',') != "online") continue;
    replicas.push_back(
        {.host = std::string(PairField(line, "ip", ',')), .port = port, .tls = primary.tls});
  }
  return replicas;
}

}  // namespace keyway
