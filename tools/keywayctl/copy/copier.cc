#include "tools/keywayctl/copy/copier.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/keywayctl/copy/durability.h"
#include "tools/keywayctl/copy/passes.h"

namespace keyway {
namespace {

constexpr Milliseconds kPollPeriod{250};
constexpr Milliseconds kReplicaPatience{30'000};
constexpr Milliseconds kSourceReplicaPatience{5000};
// The copying that a hold is planned for, and the most that one slot may need of it.
constexpr Microseconds kUsualHoldWork{4'000};
constexpr Microseconds kMostHoldWork{20'000};
// Of --max-hold, the copying gets one part in this many. Fences and the flip need the rest.
constexpr int kHoldShare = 4;
constexpr int kMaxLiveRescans = 2;
constexpr int kMaxSweeps = 5;

Microseconds Within(Microseconds work, Milliseconds max_hold) {
  return std::min(work, Microseconds(max_hold) / kHoldShare);
}

SlotSet FirstHalf(SlotSet slots) {
  size_t to_drop = slots.count() / 2;
  for (int slot = kSlotCount - 1; to_drop > 0; --slot) {
    if (slots[slot]) --to_drop;
    slots.reset(slot);
  }
  return slots;
}

// Whatever was in flight on a broken connection may or may not have run.
template <typename T>
Task<T> VoidedIfCutOff(Task<T> step) {
  try {
    co_return co_await step;
  } catch (const ConnectionLost& lost) {
    throw CopyVoided(lost.what());
  }
}

struct Connections {
  std::unique_ptr<Connection> source;
  std::unique_ptr<Connection> target;
  std::unique_ptr<Connection> source_watch;
  std::unique_ptr<Connection> target_watch;
};

class RedisCopier final : public Copier {
 public:
  RedisCopier(Loop& loop, Connections connections, const SlotSet& slots, Pins pins,
              const MoveOptions& options, Progress& progress)
      : loop_(loop),
        pins_(std::move(pins)),
        options_(options),
        progress_(progress),
        source_(std::move(connections.source)),
        target_(std::move(connections.target)),
        ends_{.source = *source_, .target = *target_, .hidden = true},
        backlog_(slots, pins_),
        watch_(ends_, backlog_, std::move(connections.source_watch),
               std::move(connections.target_watch)),
        passes_(loop, ends_, backlog_, watch_, pins_, options, progress),
        poll_(loop, [this] { watch_.Poll(); }) {
    poll_.Repeat(kPollPeriod);
  }

  Task<> CopyAll() override { return VoidedIfCutOff(RunCopyAll()); }
  Task<SlotSet> CatchUp(SlotSet slots, Milliseconds max_hold) override {
    return VoidedIfCutOff(RunCatchUp(slots, max_hold));
  }
  SlotSet NextGroup(const SlotSet& slots, Milliseconds max_hold) const override;
  Task<> Settle(SlotSet slots) override { return VoidedIfCutOff(RunSettle(slots)); }
  Task<SlotSet> Finish(SlotSet slots) override { return VoidedIfCutOff(RunFinish(slots)); }
  void Forget(const SlotSet& slots) override { backlog_.Forget(slots); }
  Task<> Wipe(SlotSet slots) override { return VoidedIfCutOff(RunWipe(slots)); }
  Task<> CleanUp(SlotSet slots) override;

 private:
  Task<> RunCopyAll();
  Task<SlotSet> RunCatchUp(SlotSet slots, Milliseconds max_hold);
  Task<> RunSettle(SlotSet slots);
  Task<SlotSet> RunFinish(SlotSet slots);
  Task<> RunWipe(SlotSet slots);
  Task<bool> KnowsEveryKey(SlotSet slots);
  Task<> DeleteBigKeys(SlotSet slots);
  Task<> DeleteKnownKeys();
  Task<> SweepSource(SlotSet slots);
  Task<> RescanLost(SlotSet slots, Traffic traffic);
  Task<> RequireTargetPrimary();
  Task<uint64_t> Sweep(Connection& server, KeyFilter doomed);
  Task<> Delete(Connection& server, const Batch& unlink, Overlap& deleting);

  Loop& loop_;
  Pins pins_;
  const MoveOptions& options_;
  Progress& progress_;
  std::unique_ptr<Connection> source_;
  std::unique_ptr<Connection> target_;
  Ends ends_;
  Backlog backlog_;
  Watch watch_;
  Passes passes_;
  Timer poll_;
  SlotSet settled_;
  int live_rescans_ = 0;
};

Task<> RedisCopier::RunCopyAll() {
  co_await ends_.Survey();
  co_await watch_.Start();
  co_await passes_.Scan(backlog_.moving(), Traffic::kLive, true);
  co_await passes_.Recopy(backlog_.moving(), Traffic::kLive, Microseconds::max());
}

// Where a pass does not halve what is left, clients write nearly as fast as this copies. It then
// keeps to the slots that will be held next.
Task<SlotSet> RedisCopier::RunCatchUp(SlotSet slots, Milliseconds max_hold) {
  settled_.reset();
  if ((backlog_.lost() & slots).any() && live_rescans_++ < kMaxLiveRescans) {
    co_await RescanLost(slots, Traffic::kLive);
  }
  co_await RequireEvenDroppedReplicas(loop_, ends_, kReplicaPatience, options_.stop, progress_);
  co_await watch_.Drain();
  const Microseconds little = Within(kUsualHoldWork, max_hold) / 2;
  for (SlotSet focus = slots;;) {
    const Microseconds before = backlog_.WrittenCost(focus);
    co_await passes_.Recopy(focus, Traffic::kLive, Microseconds::max());
    co_await watch_.Drain();
    const Microseconds after = backlog_.WrittenCost(focus);
    if (after <= little) break;
    if (after * 2 <= before) continue;
    if (focus.count() <= 1) break;
    focus = FirstHalf(focus);
  }
  co_await RequireReplicas(loop_, *target_, kReplicaPatience, options_.stop);
  co_await watch_.VerifyTarget();

  SlotSet busy = (passes_.unfinished() | backlog_.lost()) & slots;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (slots[slot] && backlog_.HoldCost(slot) > Within(kMostHoldWork, max_hold)) busy.set(slot);
  }
  co_return busy;
}

SlotSet RedisCopier::NextGroup(const SlotSet& slots, Milliseconds max_hold) const {
  SlotSet group;
  Microseconds cost{0};
  bool is_first = true;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    // A slot with a big key to copy goes alone, so that no other waits for it.
    cost += passes_.unfinished()[slot] ? 2 * kUsualHoldWork : backlog_.HoldCost(slot);
    if (!std::exchange(is_first, false) && cost > Within(kUsualHoldWork, max_hold)) break;
    group.set(slot);
  }
  return group;
}

Task<> RedisCopier::RunSettle(SlotSet slots) {
  settled_.reset();
  co_await watch_.Drain();
  co_await RescanLost(slots, Traffic::kOnlyReads);
  co_await passes_.Recopy(slots, Traffic::kOnlyReads, Microseconds::max());
  co_await RequireReplicas(loop_, *target_, kReplicaPatience, options_.stop);
  settled_ = slots;
}

Task<SlotSet> RedisCopier::RunFinish(SlotSet slots) {
  const SlotSet settled = std::exchange(settled_, {}) & slots;
  const SlotSet others = slots & ~settled;
  const Microseconds brief = Within(kMostHoldWork, options_.max_hold);
  co_await watch_.Drain();
  if (settled.any()) co_await passes_.Recopy(settled, Traffic::kSettled, brief);
  if (others.any()) co_await passes_.Recopy(others, Traffic::kHeld, brief);

  const Milliseconds patience = others.any() ? options_.max_hold / kHoldShare : kReplicaPatience;
  Task<> verified = watch_.VerifyTarget();
  const bool replicated = co_await WaitForReplicas(loop_, *target_, patience, options_.stop);
  co_await verified;
  if (!replicated) co_return slots;
  co_return (passes_.unfinished() | backlog_.lost()) & others;
}

Task<> RedisCopier::RunWipe(SlotSet slots) {
  const KeyFilter doomed = [copied = InSlots(slots, pins_)](std::string_view key, int database) {
    return copied(key, database) || key.starts_with(kPartialKeyPrefix);
  };
  co_await Sweep(*target_, doomed);
}

Task<> RedisCopier::CleanUp(SlotSet slots) {
  co_await RequireEvenDroppedReplicas(loop_, ends_, kReplicaPatience, options_.stop, progress_);
  co_await WaitForDisk(loop_, ends_, options_.stop, progress_);
  const bool known = co_await KnowsEveryKey(slots);
  if ((backlog_.moving() & ~slots).none()) watch_.Stop();
  co_await RequireTargetPrimary();
  co_await DeleteBigKeys(slots);
  if (known) {
    co_await DeleteKnownKeys();
  } else {
    co_await SweepSource(slots);
  }
  const bool replicated =
      co_await WaitForReplicas(loop_, *source_, kSourceReplicaPatience, options_.stop);
  if (replicated) co_return;
  progress_.Warn("a replica of " + source_->address().ToString() +
                 " lags, and still has moved keys; if it takes over, run keywayctl check");
}

Task<> RedisCopier::DeleteKnownKeys() {
  Overlap deleting;
  for (const Batch& unlink : passes_.census().unlinks()) {
    co_await Delete(*source_, unlink, deleting);
  }
  co_await deleting.Flush();
}

Task<> RedisCopier::SweepSource(SlotSet slots) {
  const KeyFilter doomed = InSlots(slots, pins_);
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    const uint64_t deleted = co_await Sweep(*source_, doomed);
    if (deleted == 0) co_return;
  }
  throw Error(source_->address().ToString() +
              " keeps getting keys of slots that it no longer owns; stop the clients that write to "
              "it around the proxy");
}

// The scan and the tracked writes together name every key that the source has in these slots, as
// surely as another scan would.
Task<bool> RedisCopier::KnowsEveryKey(SlotSet slots) {
  if (backlog_.moving().any() || backlog_.forgotten() != slots) co_return false;
  try {
    co_await watch_.Drain();
  } catch (const Error&) {
    co_return false;
  }
  co_return passes_.census().complete() && !backlog_.missed_a_write();
}

// One at a time, since even UNLINK frees a string at once.
Task<> RedisCopier::DeleteBigKeys(SlotSet slots) {
  Overlap deleting;
  for (const auto& big : passes_.big_keys()) {
    const auto& [database, name] = big.first;
    if (!slots[pins_.SlotOf(name, database)]) continue;
    const Batch unlink = UnlinkRequest({database, {name}});
    co_await Delete(*source_, unlink, deleting);
    co_await deleting.Flush();
  }
}

Task<> RedisCopier::RescanLost(SlotSet slots, Traffic traffic) {
  const SlotSet lost = backlog_.TakeLost(slots);
  if (lost.none()) co_return;
  co_await RunWipe(lost);
  co_await passes_.Scan(lost, traffic, false);
}

// The connection that sent the keys still answers, so the process that took them still runs.
Task<> RedisCopier::RequireTargetPrimary() {
  const Reply info = co_await target_->Call("INFO", "replication");
  if (InfoField(info.text, "role") == "master") co_return;
  throw Error(target_->address().ToString() + " became a replica before the clean-up");
}

Task<uint64_t> RedisCopier::Sweep(Connection& server, KeyFilter doomed) {
  KeyScanner scanner(server, std::move(doomed));
  Overlap deleting;
  uint64_t deleted = 0;
  while (true) {
    const std::optional<KeyBatch> batch = co_await scanner.Next();
    if (!batch) break;
    deleted += batch->keys.size();
    const Batch unlink = UnlinkRequest(*batch);
    co_await Delete(server, unlink, deleting);
  }
  co_await deleting.Flush();
  co_return deleted;
}

// Starts to delete a batch, and waits for the one before it.
Task<> RedisCopier::Delete(Connection& server, const Batch& unlink, Overlap& deleting) {
  options_.stop.ThrowIfRequested();
  if (!target_->is_open()) {
    throw ConnectionLost("lost the connection to " + target_->address().ToString());
  }
  if (!unlink.empty()) co_await deleting.Add(unlink.Call(server));
}

}  // namespace

Task<std::unique_ptr<Copier>> OpenCopier(Loop& loop, Dialer source, Dialer target, SlotSet slots,
                                         Pins pins, const MoveOptions& options,
                                         Progress& progress) {
  Connections connections;
  connections.source = co_await source(Protocol::kResp2);
  connections.target = co_await target(Protocol::kResp2);
  connections.source_watch = co_await source(Protocol::kResp3);
  connections.target_watch = co_await target(Protocol::kResp3);
  co_return std::make_unique<RedisCopier>(loop, std::move(connections), slots, std::move(pins),
                                          options, progress);
}

}  // namespace keyway
