#include "tools/keywayctl/plain/mover.h"

#include <fmt/format.h>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr int kMaxFruitlessHolds = 20;
// Proxies end a hold of writes sooner than this if its mover dies or freezes.
constexpr Milliseconds kMaxWriteHold{60000};
constexpr size_t kMaxShownSlotBytes = 60;

}  // namespace

Mover::Mover(Servers& servers, MapKeeper& keeper, const MoveOptions& options, Progress& progress,
             const Transfer& step)
    : servers_(servers),
      keeper_(keeper),
      options_(options),
      progress_(progress),
      step_(step),
      source_(map().At(step.source).address),
      target_(map().At(step.target).address) {}

Task<> Mover::Run() {
  const std::string what =
      fmt::format("slots {} from {} to {}", Printable(FormatSlots(step_.slots), kMaxShownSlotBytes),
                  source_.ToString(), target_.ToString());
  progress_.Step("copying " + what);
  StoredMap next = map().Next();
  StoredMove& move = next.move.emplace();
  move.source = step_.source;
  move.target = step_.target;
  move.slots = step_.slots;
  move.source_run_id = keeper_.SessionOf(source_).run_id;
  move.target_run_id = keeper_.SessionOf(target_).run_id;
  next.Record(keeper_.admin(), "began to move " + what);
  co_await Publish(std::move(next));
  co_await keeper_.Spread();
  co_await EnforceFence();  // clears out dead proxies while nobody waits
  co_await OpenCopier();
  co_await copier_->CopyAll();
  co_await Fence(servers_, options_, progress_).AwaitSubscribers(source_, target_);

  progress_.Step("handing over " + what);
  for (SlotSet left = step_.slots; left.any(); left = OwnedBy(step_.source)) {
    options_.stop.ThrowIfRequested();
    const SlotSet busy = co_await copier_->CatchUp(left, options_.max_hold);
    const SlotSet quiet = left & ~busy;
    const SlotSet group = copier_->NextGroup(quiet.any() ? quiet : busy, options_.max_hold);
    co_await MoveGroup(group, quiet.none());
  }
  // A flip can be taken back while it is the source's newest epoch.
  co_await Publish(map().Next());
  co_await CleanUpAndClose(step_.slots);
}

Task<> Mover::Close(bool giving_up) {
  co_await EnforceFence();
  co_await OpenCopier();
  if (const SlotSet unflipped = OwnedBy(step_.source); unflipped.any()) {
    progress_.Step("deleting the unfinished copy on " + target_.ToString());
    co_await copier_->Wipe(unflipped);
  }
  SlotSet flipped = OwnedBy(step_.target);
  const bool kept = co_await TargetKeptKeys();
  if (flipped.any() && !kept) {
    const std::string loss = fmt::format(
        "{} restarted or failed over after it took slots {}, and may have lost their keys; older "
        "copies of them are still on {}",
        target_.ToString(), Printable(FormatSlots(flipped), kMaxShownSlotBytes),
        source_.ToString());
    if (!giving_up) throw Error(loss + ". Run keywayctl abort, which keeps those copies");
    progress_.Warn(loss + ". keywayctl check reports them, and MIGRATE can carry them over");
    flipped.reset();
  }
  co_await CleanUpAndClose(flipped);
}

// Nothing is done on the strength of an epoch until both ends store it.
Task<> Mover::Publish(StoredMap next) {
  co_await keeper_.Commit(std::move(next));
  co_await keeper_.Store(source_);
  co_await keeper_.Store(target_);
}

Task<> Mover::EnforceFence() {
  Fence fence(servers_, options_, progress_);
  co_await fence.Cover(source_);
  co_await fence.Cover(target_);
  co_await fence.Enforce(map().epoch);
}

// A later mover first stores its epoch, and then kills the connections that it finds. So either it
// will find the copier's, or its epoch is seen here.
Task<> Mover::OpenCopier() {
  copier_ = co_await servers_.OpenCopier(keeper_.map(), options_, progress_);
  co_await keeper_.Verify(step_.source);
  co_await keeper_.Verify(step_.target);
}

Task<> Mover::MoveGroup(SlotSet group, bool is_busy) {
  if (++fruitless_holds_ > kMaxFruitlessHolds) {
    throw Error(fmt::format("{} holds in a row did not finish within {} ms; raise --max-hold",
                            kMaxFruitlessHolds, options_.max_hold.count()));
  }
  Fence fence(servers_, options_, progress_);
  co_await fence.Cover(source_);
  co_await fence.Cover(target_);
  if (is_busy) {
    const auto began = servers_.Now();
    const bool fenced = co_await Hold(fence, group, true);
    if (!fenced) co_return;
    co_await copier_->Settle(group);
    progress_.Held(servers_.Now() - began, true);
  }
  const auto began = servers_.Now();
  const bool fenced = co_await Hold(fence, group, false);
  if (!fenced) co_return;
  // The mover lets go by itself before the proxies would make it.
  const SlotSet ready = co_await FinishInTime(group, began + options_.max_hold * 4 / 5);
  if (ready.any()) {
    co_await Flip(ready);
  } else if (!hold_expired_) {
    co_await Release();
  }
  progress_.Held(servers_.Now() - began, false);
  if (ready.any()) co_await servers_.StoreReceipt(target_, map().At(step_.target).gained_at);
}

// Clients do not wait out the grace period of a slow proxy: the hold is given up first.
Task<bool> Mover::Hold(Fence& fence, SlotSet group, bool only_writes) {
  const auto began = servers_.Now();
  StoredMap next = map().Next();
  StoredMove& move = next.OpenMove();
  move.held = group;
  move.holds_only_writes = only_writes;
  move.max_hold = only_writes ? std::max(kMaxWriteHold, options_.max_hold) : options_.max_hold;
  move.mover_client_id = keeper_.SessionOf(source_).client_id;
  co_await Publish(std::move(next));
  const uint64_t epoch = map().epoch;
  const bool fenced = co_await fence.Await(epoch, options_.max_hold / 2);
  if (fenced) co_return true;
  co_await Release();
  progress_.Held(servers_.Now() - began, only_writes);
  co_await fence.Enforce(epoch);
  co_return false;
}

Task<> Mover::Release() { return Publish(map().Next()); }

Task<> Mover::ReleaseAt(std::chrono::microseconds deadline) {
  const auto left = std::chrono::ceil<Milliseconds>(deadline - servers_.Now());
  co_await servers_.Sleep(left);
  hold_expired_ = true;
  co_await Release();
}

// Returns the slots that may flip.
Task<SlotSet> Mover::FinishInTime(SlotSet group, std::chrono::microseconds deadline) {
  hold_expired_ = false;
  Task<> release = ReleaseAt(deadline);
  Task<> functions = servers_.CopyFunctions(source_, target_);
  const SlotSet late = co_await copier_->Finish(group);
  co_await functions;
  if (!hold_expired_) co_return group & ~late;
  co_await release;
  co_return SlotSet();
}

Task<> Mover::Flip(SlotSet slots) {
  StoredMap next = map().Next();
  next.Give(slots, step_.target);
  next.OpenMove().flipped = slots;
  copier_->Forget(slots);
  co_await Publish(std::move(next));
  fruitless_holds_ = 0;
  progress_.Moved(static_cast<int>(slots.count()));
}

Task<bool> Mover::TargetKeptKeys() {
  if (keeper_.SessionOf(target_).run_id == map().OpenMove().target_run_id) co_return true;
  const uint64_t receipt = co_await servers_.ReadReceipt(target_);
  co_return receipt >= map().At(step_.target).gained_at;
}

Task<> Mover::CleanUpAndClose(SlotSet flipped) {
  if (flipped.any()) {
    progress_.Step("deleting the moved keys on " + source_.ToString());
    co_await copier_->CleanUp(flipped);
    co_await servers_.RequireStillPrimary(source_);
  }
  copier_.reset();
  StoredMap next = map().Next();
  next.move.reset();
  next.Record(keeper_.admin(),
              fmt::format("moved {} slots from {} to {}", OwnedBy(step_.target).count(),
                          source_.ToString(), target_.ToString()));
  co_await Publish(std::move(next));
  co_await keeper_.Spread();
}

}  // namespace keyway
