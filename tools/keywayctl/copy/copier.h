#pragma once

#include <functional>
#include <memory>

#include "common/async/task.h"
#include "common/base/error.h"
#include "common/net/connection.h"
#include "common/net/loop.h"
#include "common/slots/pins.h"
#include "common/slots/slot_set.h"
#include "tools/keywayctl/base/move_options.h"
#include "tools/keywayctl/base/progress.h"

namespace keyway {

// The target's copies of the unflipped slots can no longer be trusted: a connection broke, the
// source was flushed, or the target was flushed, evicted keys or restarted. Drop the copier, kill
// its connections on the target, open another, Wipe, and start again.
class CopyVoided : public Error {
 public:
  using Error::Error;
};

// Carries the keys of one move from its source to its target. It knows nothing of maps, fences or
// holds. Run one step at a time; after a step has thrown, or any but Finish was cancelled, drop the
// copier. Wipe and CleanUp need no earlier step, so a later mover can run them.
class Copier {
 public:
  virtual ~Copier() = default;

  // Starts to track writes, and copies every key once. The target must hold none of them.
  virtual Task<> CopyAll() = 0;

  // Copies what was written meanwhile to `slots`, until little is left. Returns those that stay
  // too busy for Finish to take less than `max_hold`: they need a hold of writes, and Settle.
  virtual Task<SlotSet> CatchUp(SlotSet slots, Milliseconds max_hold) = 0;

  // The first of `slots`, as many as Finish should manage in a part of `max_hold`; at least one.
  virtual SlotSet NextGroup(const SlotSet& slots, Milliseconds max_hold) const = 0;

  // Copies all that is left of `slots`, whose writes are held and fenced. It may take seconds.
  // A Finish that comes next relies on writes having been held ever since; if they were not, call
  // Settle or CatchUp first.
  virtual Task<> Settle(SlotSet slots) = 0;

  // Makes the copy of `slots`, which are held and fenced, exact on the target and its replicas.
  // Function libraries are not its business. If the hold is given up, it may be called again.
  // Returns the slots that must not flip after all, since a brief hold was not enough: a big key
  // was written at the last moment, or a replica lags. Go on with CatchUp.
  virtual Task<SlotSet> Finish(SlotSet slots) = 0;

  // These slots have flipped: their keys on the target are never touched again.
  virtual void Forget(const SlotSet& slots) = 0;

  // Deletes the target's keys of `slots`, which the source owns.
  virtual Task<> Wipe(SlotSet slots) = 0;

  // Waits until the keys of `slots`, which have flipped, are as durable on the target as they were
  // on the source. Then deletes them on the source, and verifies that it holds none. It throws
  // Error rather than CopyVoided, and deletes no more, if the target is lost meanwhile.
  virtual Task<> CleanUp(SlotSet slots) = 0;
};

// Opens a connection to one server, under the mover's name.
using Dialer = std::function<Task<std::unique_ptr<Connection>>(Protocol)>;

// Opens every connection that the copier will ever use, and changes nothing. So a mover that finds
// its epoch still current afterwards can be fenced by killing its named connections.
// Settle and Finish ignore the rate limit, since clients wait for them. Steps throw Stopped.
Task<std::unique_ptr<Copier>> OpenCopier(Loop& loop, Dialer source, Dialer target, SlotSet slots,
                                         Pins pins, const MoveOptions& options, Progress& progress);

}  // namespace keyway
