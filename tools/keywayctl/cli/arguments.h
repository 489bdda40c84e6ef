#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/config/load.h"
#include "tools/keywayctl/base/move_options.h"

namespace keyway {

class AdminSession;

// What the command line says.
struct Arguments {
  Task<> (*command)(AdminSession&) = nullptr;
  ConfigSource config;
  bool yes = false;
  bool dry_run = false;
  bool json = false;
  bool take_over = false;
  MoveOptions move;

  // Each command uses a few of these.
  std::string subject;  // a key, prefix, shard, slot range or file
  std::string target;
  std::vector<std::string> servers;
  std::vector<std::string> replicas;
  std::vector<std::string> weights;
  std::string measure;
  int shard_count = 0;
  std::optional<int> database;
  std::optional<int> slot;
};

}  // namespace keyway
