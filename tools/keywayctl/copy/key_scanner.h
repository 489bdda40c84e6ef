#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/slots/pins.h"
#include "common/slots/slot_set.h"
#include "tools/keywayctl/copy/batch.h"

namespace keyway {

// Names of keys in one database.
struct KeyBatch {
  int database = 0;
  std::vector<std::string> keys;
};

using KeyFilter = std::function<bool(std::string_view key, int database)>;

// Passes the keys of `slots`. What an interrupted copy of a big key left behind is in no slot.
KeyFilter InSlots(const SlotSet& slots, const Pins& pins);

// How many keys each database that is in use holds.
Task<std::map<int, uint64_t>> CountKeys(Connection& server);

// Lists the keys of every database of a server, Keyway's reserved ones included. A key that exists
// all along is listed at least once. It selects databases as it goes, also between calls, so others
// that share the RESP2 connection must send their own SELECT along with their commands.
class KeyScanner {
 public:
  explicit KeyScanner(Connection& server, KeyFilter filter = {})
      : server_(server), filter_(std::move(filter)) {}

  // The keys of one more page, which may be none; or nothing at the end.
  Task<std::optional<KeyBatch>> Next();

  // How many keys it has come across, before the filter.
  uint64_t listed() const { return listed_; }
  // The share of the keys that has been listed, from 0 to 1.
  double progress() const;

 private:
  void Request(std::string_view cursor);

  Connection& server_;
  KeyFilter filter_;
  std::optional<std::map<int, uint64_t>> databases_;  // those that are left
  Task<Replies> page_;                                // asked for ahead
  uint64_t total_ = 0;
  uint64_t listed_ = 0;
};

// Deletes keys without making the server wait for big ones to be freed.
Batch UnlinkRequest(const KeyBatch& batch);

}  // namespace keyway
