#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/keywayctl/copy/big_key.h"
#include "tools/keywayctl/copy/ends.h"
#include "tools/keywayctl/copy/key_scanner.h"

namespace keyway {

struct SmallStream {
  std::string name;
  uint64_t bytes = 0;
  uint64_t digest = 0;  // of what the target now holds
};

// What spares a batch some work.
struct Hints {
  // None, or one for each key: a stream that still has its digest is not sent again.
  std::vector<uint64_t> digests;
  // No key had an expiry at some time since writes are tracked.
  bool none_expire = false;
};

struct SmallKeysResult {
  uint64_t bytes = 0;
  std::vector<SmallStream> streams;
  std::vector<BigKey> big;  // these were left alone
};

// Makes the keys on the target what they are on the source, by RESTORE, and deletes those that the
// source lacks. Several may run at once.
Task<SmallKeysResult> CopySmallKeys(Ends& ends, KeyBatch batch, Hints hints, Pace pace);

}  // namespace keyway
