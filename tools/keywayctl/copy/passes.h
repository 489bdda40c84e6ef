#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tools/keywayctl/copy/backlog.h"
#include "tools/keywayctl/copy/census.h"
#include "tools/keywayctl/copy/small_keys.h"
#include "tools/keywayctl/copy/watch.h"

namespace keyway {

// What clients may do to the slots while a pass runs.
enum class Traffic : uint8_t {
  kLive,
  kOnlyReads,  // the pass may take long
  kHeld,       // it must be brief
  kSettled,    // held, and nothing was written since a pass with only reads
};

// The two ways to go over a move's keys: scan the source for them, or work off the backlog.
class Passes {
 public:
  using KeyId = std::pair<int, std::string>;  // a database and a name

  Passes(Loop& loop, Ends& ends, Backlog& backlog, Watch& watch, const Pins& pins,
         const MoveOptions& options, Progress& progress);

  // Copies every small key of `slots`, and puts the big ones in the backlog.
  Task<> Scan(SlotSet slots, Traffic traffic, bool is_first);
  // Copies what the backlog has for `slots`. What takes longer than `brief` is no work for a hold.
  Task<> Recopy(SlotSet slots, Traffic traffic, Microseconds brief);

  // The slots in which the last Recopy had to leave something.
  const SlotSet& unfinished() const { return unfinished_; }
  const Census& census() const { return census_; }
  // Every key that was found big, with the attempts to copy it under live traffic.
  const std::map<KeyId, int>& big_keys() const { return big_keys_; }

 private:
  // Batches in flight at once, so that both servers and this process work side by side.
  struct Window {
    Task<> Shrink(size_t size);

    std::deque<Task<>> tasks;
    std::vector<BigKey> big;
    uint64_t bytes = 0;
  };

  Task<> Start(Window& window, KeyBatch batch, Hints hints, Pace pace);
  Task<> CopyBatch(Window& window, KeyBatch batch, Hints hints, Pace pace);
  Task<> StartWritten(Window& window, const std::vector<WrittenKey>& written);
  Task<> StartStreams(Window& window, std::vector<CopiedStream>& streams, Microseconds brief);
  Task<> CopyGroups(Window& window, CopiedStream stream, Microseconds brief);
  Task<> CopyBig(BigKey key, Traffic traffic);
  void Record(const BigKey& key, const BigKeyResult& result);
  void Leave(const BigKey& key);
  void Checkpoint() const;

  Ends& ends_;
  Backlog& backlog_;
  Watch& watch_;
  const Pins& pins_;
  const MoveOptions& options_;
  Progress& progress_;
  Throttle throttle_;
  SlotSet unfinished_;
  std::map<KeyId, int> big_keys_;
  std::set<KeyId> expiring_fields_;  // big keys that change with nobody writing
  Census census_;
};

}  // namespace keyway
