#include "proxy/server/reload.h"

#include <spdlog/spdlog.h>

#include <array>

namespace keyway {
namespace {

constexpr std::array kFixedAtStart = {"listen", "listen_readers", "socket_permissions", "admin",
                                      "workers"};

std::string Quoted(const std::string& value) { return value.empty() ? "unset" : "'" + value + "'"; }

}  // namespace

Config ReloadConfig(ConfigSource source, const Config& running) {
  const auto before = DescribeConfig(running);
  const auto wanted = DescribeConfig(LoadConfig(source));
  if (before.at("cluster").empty() != wanted.at("cluster").empty()) {
    throw UsageError("changing between 'shards' and 'cluster' needs a restart");
  }
  // Pinned before the checks, so that those judge the listeners that are really open.
  for (const char* key : kFixedAtStart) {
    if (wanted.at(key) == before.at(key)) continue;
    spdlog::warn("'{}' needs a restart or an upgrade, and stays {}", key, Quoted(before.at(key)));
    source.flags[key] = before.at(key);
  }
  return LoadProxyConfig(source);
}

void LogChanges(const Config& before, const Config& after) {
  const auto old_values = DescribeConfig(before);
  for (const auto& [key, value] : DescribeConfig(after)) {
    if (value != old_values.at(key)) spdlog::info("'{}' is now {}", key, Quoted(value));
  }
  if (before.shards != after.shards) {
    spdlog::info(
        "'shards' only says where to find the map; slots move by keywayctl add and remove");
  }
}

}  // namespace keyway
