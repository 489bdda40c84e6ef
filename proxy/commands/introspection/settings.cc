// CONFIG, and the commands that make the shards save their data.

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// None of these can lose data, cut a link or get in the way of a move.
constexpr std::array<std::string_view, 6> kHarmlessSettings = {
    "notify-keyspace-events",    "slowlog-log-slower-than", "slowlog-max-len",
    "latency-monitor-threshold", "latency-tracking",        "latency-tracking-info-percentiles"};

// By parts of the name, since servers and modules keep adding settings.
bool IsSecret(std::string_view setting) {
  const std::string name = ToLower(setting);
  const auto has = [&name](std::string_view part) { return name.find(part) != name.npos; };
  return has("pass") || has("secret") || has("token") || name.ends_with("auth");
}

Task<std::string> ConfigGet(const Call& call) {
  const std::string reply =
      co_await AskAnyShard(call.router(), call.session.links, std::string(call.wire.bytes));
  if (IsError(reply)) co_return reply;
  const std::vector<Reply> items = Reply::Decode(reply).items;
  std::string pairs;
  size_t count = 0;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    const std::string& name = items[i].text;
    if (IsSecret(name)) continue;
    std::string value = items[i + 1].text;
    if (IsWord(name, "cluster-enabled")) value = "no";
    if (IsWord(name, "databases")) value = std::to_string(call.topology().facts.databases);
    pairs += resp::Bulk(name) + resp::Bulk(value);
    ++count;
  }
  co_return resp::MapHeader(call.session.protocol(), count) + pairs;
}

Task<std::string> ConfigSet(const Call& call) {
  for (size_t i = 2; i < call.args.size(); i += 2) {
    if (std::ranges::count(kHarmlessSettings, ToLower(call.args[i])) > 0) continue;
    co_return resp::ErrorReply("ERR CONFIG SET of '" + Printable(call.args[i]) +
                               "' is not supported through Keyway, which sets only keyspace "
                               "events, the slow log and latency tracking; connect to each shard");
  }
  co_return co_await ChangeEveryShard(call);
}

constexpr std::string_view kSetsEveryShard = "Runs on every shard.";

constexpr std::array kSettingsRules = {
    Rule{"config|get", RunErrand, ConfigGet, InMulti::kAside,
         "Gives one shard's settings, without passwords and other secrets."},
    Rule{"config|set", RunErrand, ConfigSet, InMulti::kAside,
         "Sets only `notify-keyspace-events`, `slowlog-log-slower-than`, `slowlog-max-len`, "
         "`latency-monitor-threshold`, `latency-tracking` and `latency-tracking-info-percentiles`, "
         "on the present primaries. A shard that keywayctl adds takes the first over if it has "
         "none; a replica that is promoted keeps its own settings."},
    Rule{"config|resetstat", RunErrand, ChangeEveryShard, InMulti::kAside, kSetsEveryShard},
    Rule{"bgsave", RunErrand, ChangeEveryShard, InMulti::kAside, kSetsEveryShard},
    Rule{"bgrewriteaof", RunErrand, ChangeEveryShard, InMulti::kAside, kSetsEveryShard},
    Rule{"lastsave", RunErrand, LeastOverShards, InMulti::kAside,
         "Gives the earliest among the shards."},
};

}  // namespace

Rules SettingsRules() { return kSettingsRules; }

}  // namespace keyway
