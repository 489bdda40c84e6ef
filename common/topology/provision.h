#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"

namespace keyway {

// What a server of either kind of backend is given before it serves.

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

}  // namespace keyway
