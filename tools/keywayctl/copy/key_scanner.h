#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "common/slots/pins.h"
#include "common/slots/slot_set.h"
#include "common/topology/server_info.h"
#include "tools/keywayctl/base/move_options.h"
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

// Lists the keys of every database of a server, Keyway's reserved ones included. A key that exists
// all along is listed at least once. It selects databases as it goes, also between calls, so others
// that share the RESP2 connection must send their own SELECT along with their commands.
class KeyScanner {
 public:
  explicit KeyScanner(Connection& server, KeyFilter filter = {})
      : server_(server), filter_(std::move(filter)) {}

  // The keys of one more page, which may be none; or nothing at the end.
  Task<std::optional<KeyBatch>> Next();

 private:
  void Request(std::string_view cursor);

  Connection& server_;
  KeyFilter filter_;
  std::optional<KeyCounts> databases_;  // those that are left
  Task<Replies> page_;                  // asked for ahead
};

// The first page that has keys which pass, or nothing. Throws Stopped.
Task<std::optional<KeyBatch>> FindKeys(Connection& server, KeyFilter filter,
                                       const StopRequest& stop);

// Deletes keys without making the server wait for big ones to be freed.
Batch UnlinkRequest(const KeyBatch& batch);

}  // namespace keyway
