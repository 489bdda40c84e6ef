#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"

namespace keyway {

// Names of keys in one database.
struct KeyBatch {
  int database = 0;
  std::vector<std::string> keys;
};

// How many keys each database that is in use holds.
Task<std::map<int, uint64_t>> CountKeys(Connection& server);

// Lists the keys of every database of a server, Keyway's reserved ones included. A key that exists
// all along is listed at least once. It selects databases as it goes, also between calls, so others
// that share the connection must send their own SELECT along with their commands.
class KeyScanner {
 public:
  explicit KeyScanner(Connection& server) : server_(server) {}

  // Some more keys, or nothing at the end.
  Task<std::optional<KeyBatch>> Next();

  // The share of the keys that has been listed, from 0 to 1.
  double progress() const;

 private:
  void Request(std::string_view cursor);

  Connection& server_;
  std::optional<std::map<int, uint64_t>> databases_;  // those that are left
  std::optional<Future<Reply>> selected_;
  std::optional<Future<Reply>> page_;  // asked for ahead
  uint64_t total_ = 0;
  uint64_t listed_ = 0;
};

}  // namespace keyway
