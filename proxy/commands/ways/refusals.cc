// Commands that would damage a shard, the map, or a link that other clients share.

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

constexpr Rule Refused(std::string_view name, std::string_view reason) {
  return {.name = name, .way = Refuse, .in_multi = InMulti::kRefuse, .note = reason};
}

constexpr std::string_view kAdministers = "it administers one server; connect to that shard";
constexpr std::string_view kChangesRoles =
    "it changes which server is a shard's primary; use keywayctl failover, or connect to the shard";
constexpr std::string_view kReplicates =
    "it belongs to replication, and would take over a link that other clients share";
constexpr std::string_view kMovesKeys = "it moves keys behind the slot map's back; use keywayctl";
constexpr std::string_view kChangesUsers =
    "users must be the same on every server, replicas and spares too; change them there";
constexpr std::string_view kPauses = "a pause would stop Keyway's own links; connect to the shard";

constexpr std::array kRefusalRules = {
    Refused("acl|deluser", kChangesUsers),
    Refused("acl|load", kChangesUsers),
    Refused("acl|log", kAdministers),
    Refused("acl|save", kChangesUsers),
    Refused("acl|setuser", kChangesUsers),
    Refused("client|import-source", "it would apply to every client that shares the link"),
    Refused("client|pause", kPauses),
    Refused("client|unblock", "use CLIENT KILL to end another client's wait"),
    Refused("client|unpause", kPauses),
    Refused("config|rewrite", kAdministers),
    Refused("debug", kAdministers),
    Refused("failover", kChangesRoles),
    Refused("hotkeys", "it is about one server; use keywayctl hot"),
    Refused("migrate", kMovesKeys),
    Refused("module|load", kAdministers),
    Refused("module|loadex", kAdministers),
    Refused("module|unload", kAdministers),
    Refused("monitor", "it would take over a link that other clients share; connect to a shard"),
    Refused("pfdebug", "it changes a key without telling anyone, so a move could lose the change"),
    Refused("pfselftest", kAdministers),
    Refused("psync", kReplicates),
    Refused("replconf", kReplicates),
    Refused("replicaof", kChangesRoles),
    Refused("restore-asking", kMovesKeys),
    Refused("save", "it would stall every shard; use BGSAVE"),
    Refused("script|debug",
            "it would take over a link that other clients share; connect to a shard"),
    Refused("sflush", kMovesKeys),
    Refused("shutdown", kAdministers),
    Refused("slaveof", kChangesRoles),
    Refused("swapdb",
            "shards cannot swap as one, and a move or a pin would lose track of the keys"),
    Refused("sync", kReplicates),
    Refused("trimslots", kMovesKeys),
};

}  // namespace

Rules RefusalRules() { return kRefusalRules; }

}  // namespace keyway
