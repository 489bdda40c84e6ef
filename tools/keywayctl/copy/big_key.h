#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/keywayctl/copy/batch.h"
#include "tools/keywayctl/copy/ends.h"

namespace keyway {

inline constexpr int64_t kUnknownAge = -1;
// As PEXPIRETIME and HPEXPIRETIME answer.
inline constexpr int64_t kNoExpiry = -1;
inline constexpr int64_t kNoKey = -2;

// A key that a server would take too long to dump or restore.
struct BigKey {
  int database = 0;
  std::string name;
  int64_t age = kUnknownAge;  // of the kind that Ends::age names
};

struct BigKeyResult {
  bool given_up = false;  // the target's key is out of date, or gone
  uint64_t bytes = 0;
  bool in_pieces = true;
  bool is_stream = false;
  uint64_t group_items = 0;  // of a stream: its groups, consumers and pending entries
  bool has_expiring_fields = false;
};

// Makes the key on the target what it is on the source. If it is written meanwhile, the copy may
// be a mixture, or ServerError is thrown. Nothing else may use the target's connection meanwhile.
// A value that commands cannot rebuild, such as a module's, goes in one piece.
Task<BigKeyResult> CopyBigKey(Ends& ends, BigKey key, Pace pace);

// Likewise, for a key of a built-in type. Only a string needs the connection to itself.
Task<BigKeyResult> CopyInPieces(Ends& ends, BigKey key, std::string type, Pace pace);

// Adds the RESTORE of a payload. `expiry` is by the source's clock.
void AddRestore(Batch& batch, const Ends& ends, std::string_view name, std::string_view payload,
                int64_t expiry, int64_t age);

}  // namespace keyway
