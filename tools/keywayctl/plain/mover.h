#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "tools/keywayctl/plain/fence.h"
#include "tools/keywayctl/plain/map_keeper.h"

namespace keyway {

// Carries out one move: copy, then hold and flip group by group, then clean up. After it has
// thrown, the move is still open, and only a later epoch's mover can Close it.
class Mover {
 public:
  Mover(Servers& servers, MapKeeper& keeper, const MoveOptions& options, Progress& progress,
        const Transfer& step);

  // No move is open yet.
  Task<> Run();
  // Ends the open move where it stands: each side loses the keys that it does not own. Earlier
  // movers are shut out. If the target has lost keys that it was given, this throws, or with
  // `giving_up` leaves the source's copies in place.
  Task<> Close(bool giving_up);

 private:
  Task<> Publish(StoredMap next);
  Task<> EnforceFence();
  Task<> OpenCopier();
  Task<> MoveGroup(SlotSet group, bool is_busy);
  Task<bool> Hold(Fence& fence, SlotSet group, bool only_writes);
  Task<> Release();
  Task<> ReleaseAt(std::chrono::microseconds deadline);
  Task<SlotSet> FinishInTime(SlotSet group, std::chrono::microseconds deadline);
  Task<> Flip(SlotSet slots);
  Task<bool> TargetKeptKeys();
  Task<> CleanUpAndClose(SlotSet flipped);

  const StoredMap& map() const { return *keeper_.map(); }
  SlotSet OwnedBy(ShardId shard) const { return step_.slots & map().slots.SlotsOf(shard); }

  Servers& servers_;
  MapKeeper& keeper_;
  const MoveOptions& options_;
  Progress& progress_;
  const Transfer step_;
  const Address source_;
  const Address target_;
  std::unique_ptr<Copier> copier_;
  bool hold_expired_ = false;
  int fruitless_holds_ = 0;  // in a row
};

}  // namespace keyway
