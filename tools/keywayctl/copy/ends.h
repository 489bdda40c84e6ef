#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "common/async/task.h"
#include "common/net/connection.h"
#include "tools/keywayctl/base/move_options.h"
#include "tools/keywayctl/base/progress.h"

namespace keyway {

// A big key that clients could see is built under such a name, and renamed once it is whole.
inline constexpr std::string_view kPartialKeyPrefix = "__keyway__:partial:";

// The two servers of a copy, over RESP2, and what must be known of them.
struct Ends {
  // Fills in the facts below.
  Task<> Survey();
  // Throws Error if the target lacks this database. A batch would run in another one.
  Task<> RequireDatabase(int database);
  // The moment on the target's clock, in Unix milliseconds, that is `time` on the source's.
  int64_t OnTarget(int64_t time) const;

  Connection& source;
  Connection& target;
  // No client looks at the target's copies, so a big key can be built under its own name. That
  // keeps its age, which RENAME resets on newer servers.
  bool hidden = false;
  int64_t clock_offset_ms = 0;        // how far the target's clock is ahead
  uint64_t max_argument_bytes = 0;    // what the target accepts
  size_t replicas = 0;                // of the target, also those that still sync
  bool appends_to_file = false;       // the target keeps an AOF
  std::string_view age = "IDLETIME";  // or FREQ: what the source evicts by
  std::set<int> databases;            // those that keys may have been copied to
  bool uploading = false;             // a request to the target is half sent
};

// What a copy in progress answers to. All of it is optional.
struct Pace {
  // The most to send at once, of `wanted` bytes.
  uint64_t Limit(uint64_t wanted) const;
  // Reports bytes that were sent, and waits for as long as they are worth.
  Task<> Spend(uint64_t bytes) const;

  Throttle* throttle = nullptr;
  Progress* progress = nullptr;
  std::function<bool()> give_up;  // asked between the pieces of a big key; may throw
};

// The answer to TIME.
int64_t UnixMicroseconds(const Reply& time);

}  // namespace keyway
