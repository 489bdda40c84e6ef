// INFO and the other commands that say what kind of server this is: one standalone primary.

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "proxy/commands/base/rules.h"
#include "proxy/commands/introspection/info_merge.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

struct Section {
  std::string_view title;
  bool from_shards = false;
  bool by_default = true;
};

constexpr std::array kSections = {
    Section{"Server"},
    Section{"Clients"},
    Section{"Memory", true},
    Section{"Persistence", true},
    Section{"Stats", true},
    Section{"Replication"},
    Section{"CPU", true},
    Section{"Modules", true},
    Section{"Commandstats", true, false},
    Section{"Errorstats", true},
    Section{"Latencystats", true, false},
    Section{"Cluster"},
    Section{"Keyway"},
    Section{"Keyspace", true},
};

bool IsWanted(const Section& section, Args args) {
  const std::string name = ToLower(section.title);
  const auto asks_for_it = [&](std::string_view arg) {
    return IsWord(arg, name) || IsWord(arg, "all") || IsWord(arg, "everything") ||
           (section.by_default && IsWord(arg, "default"));
  };
  return args.size() == 1 ? section.by_default : std::ranges::any_of(args.subspan(1), asks_for_it);
}

struct ClientCounts {
  uint64_t connected = 0;
  uint64_t blocked = 0;
  uint64_t subscribed = 0;
  uint64_t accepted = 0;
};

Task<ClientCounts> CountClients(Context& context) {
  const std::function<ClientCounts(Services&)> count = [](Services& services) {
    ClientCounts counts{.connected = services.sessions.size(),
                        .accepted = services.context.stats.clients_accepted};
    for (const auto& entry : services.sessions) {
      counts.blocked += entry.second->blocked ? 1 : 0;
      counts.subscribed += entry.second->subscriptions ? 1 : 0;
    }
    return counts;
  };
  const std::vector<ClientCounts> workers = co_await OnEveryWorker(context, count);
  ClientCounts total;
  for (const ClientCounts& counts : workers) {
    total.connected += counts.connected;
    total.blocked += counts.blocked;
    total.subscribed += counts.subscribed;
    total.accepted += counts.accepted;
  }
  co_return total;
}

// Leaves out the shards that do not answer, and does not wait for those known to be down.
Task<std::vector<std::string>> AskShardsForInfo(const Call& call) {
  std::vector<std::string> request = {"INFO"};
  for (const Section& section : kSections) {
    if (section.from_shards && IsWanted(section, call.args)) {
      request.push_back(ToLower(section.title));
    }
  }
  std::vector<std::string> texts;
  if (request.size() == 1) co_return texts;
  const std::vector<std::string> replies =
      co_await AskHealthyShards(call.router(), call.router().pool().Own(), resp::Encode(request));
  for (const std::string& reply : replies) {
    if (!IsError(reply)) texts.push_back(Reply::Decode(reply).text);
  }
  co_return texts;
}

template <typename Value>
void Set(InfoFields& fields, std::string_view name, const Value& value) {
  auto field = std::ranges::find(fields, name, &InfoFields::value_type::first);
  if (field == fields.end()) field = fields.emplace(fields.end(), name, "");
  field->second = fmt::to_string(value);
}

void DescribeServer(const Call& call, InfoFields& fields) {
  namespace chrono = std::chrono;
  utsname system{};
  uname(&system);
  const std::string address = call.session.stream().LocalName();
  const auto uptime = chrono::steady_clock::now() - call.context().process.started;
  const auto now = chrono::system_clock::now().time_since_epoch();
  Set(fields, "redis_version", call.topology().facts.version);
  Set(fields, "redis_mode", "standalone");
  Set(fields, "os", fmt::format("{} {} {}", system.sysname, system.release, system.machine));
  Set(fields, "arch_bits", sizeof(void*) * CHAR_BIT);
  Set(fields, "process_id", getpid());
  Set(fields, "run_id", Sha1Hex(ProcessName()));
  Set(fields, "tcp_port", ParseNumber(address.substr(address.rfind(':') + 1)).value_or(0));
  Set(fields, "server_time_usec", chrono::duration_cast<chrono::microseconds>(now).count());
  Set(fields, "uptime_in_seconds", chrono::duration_cast<chrono::seconds>(uptime).count());
  Set(fields, "uptime_in_days", chrono::duration_cast<chrono::days>(uptime).count());
}

void DescribeKeyway(const Call& call, InfoFields& fields) {
  const Topology& topology = call.topology();
  Set(fields, "keyway_version", KEYWAY_VERSION);
  Set(fields, "keyway_backend", topology.cluster ? "cluster" : "shards");
  Set(fields, "keyway_workers", call.context().process.worker_loops.size());
  Set(fields, "keyway_epoch", topology.epoch);
  Set(fields, "keyway_shards", topology.shards.size());
  Set(fields, "keyway_shards_down", std::ranges::count(topology.shards, false, &Shard::healthy));
  Set(fields, "keyway_moving_slots", topology.move ? topology.move->slots.count() : 0);
  for (const Shard& shard : topology.shards) {
    Set(fields, fmt::format("keyway_shard{}", shard.id),
        fmt::format("name={},slots={},healthy={:d}", shard.name,
                    topology.slots.SlotsOf(shard.id).count(), shard.healthy));
  }
}

// Sets the fields of a section that are the proxy's to give.
void Describe(const Call& call, const ClientCounts& clients, std::string_view title,
              InfoFields& fields) {
  if (title == "Server") {
    DescribeServer(call, fields);
  } else if (title == "Clients") {
    Set(fields, "connected_clients", clients.connected);
    Set(fields, "maxclients", call.context().config->limits.clients);
    Set(fields, "blocked_clients", clients.blocked);
    Set(fields, "tracking_clients", 0);
    Set(fields, "pubsub_clients", clients.subscribed);
  } else if (title == "Persistence") {
    Set(fields, "loading", 0);  // the other shards serve while one loads
  } else if (title == "Stats") {
    Set(fields, "total_connections_received", clients.accepted);
    Set(fields, "rejected_connections", call.context().process.clients_refused.load());
  } else if (title == "Replication") {
    Set(fields, "role", "master");
    Set(fields, "connected_slaves", 0);
    Set(fields, "master_repl_offset", 0);
  } else if (title == "Cluster") {
    Set(fields, "cluster_enabled", 0);
  } else if (title == "Keyway") {
    DescribeKeyway(call, fields);
  }
}

Task<std::string> Info(const Call& call) {
  Task<ClientCounts> counting = CountClients(call.context());
  const std::vector<std::string> texts = co_await AskShardsForInfo(call);
  const ClientCounts clients = co_await counting;
  std::string text;
  for (const Section& section : kSections) {
    if (!IsWanted(section, call.args)) continue;
    InfoFields fields = MergeInfoSection(texts, section.title);
    Describe(call, clients, section.title, fields);
    text += fmt::format("{}# {}\r\n", text.empty() ? "" : "\r\n", section.title);
    for (const auto& field : fields) text += field.first + ':' + field.second + "\r\n";
  }
  co_return resp::Text(call.session.protocol(), text);
}

Task<std::string> Role(const Call& /*call*/) { co_return "*3\r\n$6\r\nmaster\r\n:0\r\n*0\r\n"; }

Task<std::string> NoCluster(const Call& /*call*/) {
  co_return "-ERR This instance has cluster support disabled\r\n";
}

Task<std::string> WhoAmI(const Call& call) { co_return resp::Bulk(call.session.user->name()); }

constexpr std::string_view kNoClusterNote =
    "Gets a standalone server's error, so that clients do not switch to cluster mode.";

constexpr std::array kInfoRules = {
    Rule{"info", RunErrand, Info, InMulti::kAside,
         "Describes one standalone primary with the lowest version among the shards. Server, "
         "Clients and the added Keyway section are about this proxy process. The rest is summed "
         "over the shards that answer, and includes Keyway's own commands."},
    Rule{"role", AnswerLocally, Role, InMulti::kAside, "Always a primary with no replicas."},
    Rule{"cluster", AnswerLocally, NoCluster, InMulti::kAside, kNoClusterNote},
    Rule{"cluster|help", AnswerLocally, NoCluster, InMulti::kAside},
    Rule{"clusterscan", AnswerLocally, NoCluster, InMulti::kAside, kNoClusterNote},
    Rule{"asking", AnswerLocally, NoCluster, InMulti::kAside, kNoClusterNote},
    Rule{"acl|whoami", AnswerLocally, WhoAmI, InMulti::kAside},
    Rule{"acl|cat", ForwardAnywhere},
    Rule{"acl|dryrun", ForwardAnywhere},
    Rule{"acl|genpass", ForwardAnywhere},
    Rule{"acl|getuser", ForwardAnywhere},
    Rule{"acl|list", ForwardAnywhere},
    Rule{"acl|users", ForwardAnywhere},
    Rule{"module|list", ForwardAnywhere},
};

}  // namespace

Rules InfoRules() { return kInfoRules; }

}  // namespace keyway
