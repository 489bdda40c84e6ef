#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/topology/topology.h"

// What a server of either kind of backend offers, and what it needs before it serves.
namespace keyway {

// Throws UsageError if the server is older than Redis 7.0 or Valkey 7.2.
void RequireSupportedVersion(const Connection& server);

// The value of a setting, or "" where CONFIG is not allowed. `name` must outlive the task.
Task<std::string> ReadSetting(Connection& server, std::string_view name);

// A setting that the server will not tell keeps its default. It may open a second connection, to
// learn whether one gets in without a password.
Task<ServerFacts> ReadServerFacts(Loop& loop, Connection& server, Access access);

// The least of what `servers` offer, or `previous` if there are none. `previous.commands` is kept
// if the commands are the same.
ServerFacts CombineFacts(const std::vector<ServerFacts>& servers, const ServerFacts& previous);

enum class FunctionCopy {
  kMissing,  // only libraries whose name the target lacks
  kReplace,  // also those whose code differs
};

// Copies users' function libraries, never Keyway's own.
Task<> CopyFunctions(Connection& source, Connection& target, FunctionCopy how);

// Gives a server that joins the keyspace events of another, unless it has its own or hides CONFIG.
Task<> CopyEventSetting(Connection& source, Connection& target);

// A script that the server refuses is skipped.
Task<> LoadScripts(Connection& server, std::vector<std::shared_ptr<const std::string>> scripts);

// The replicas that the text of INFO replication shows as in step with `primary`.
std::vector<Address> OnlineReplicas(std::string_view info, const Address& primary);

}  // namespace keyway
