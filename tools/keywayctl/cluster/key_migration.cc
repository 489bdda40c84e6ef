// Moves slots key by key. Each step is pipelined over a group of slots, since a node writes its
// configuration to disk once for all the SETSLOTs that it reads together.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>

#include "common/base/text.h"
#include "tools/keywayctl/cluster/migration.h"
#include "tools/keywayctl/copy/key_sizes.h"

namespace keyway {
namespace {

// Commands on several keys of a half-moved slot wait, so a group must be quick to move.
constexpr size_t kGroupSlots = 512;
constexpr int64_t kGroupKeys = 10000;
constexpr uint64_t kGroupBytes = 16 << 20;
// The source serves nobody while it works off a round of MIGRATEs.
constexpr size_t kRoundKeys = 1000;
constexpr uint64_t kRoundBytes = 1 << 20;
// A key costs its source three times what it costs the target, so more would only wait for that.
constexpr size_t kMostSources = 4;
constexpr int64_t kBigKeyBytes = 16 << 20;
constexpr int64_t kMostKeysListed = INT32_MAX;
constexpr Milliseconds kMigrateTimeout{60000};

struct SlotKeys {
  Slot slot = 0;
  std::vector<std::string> names;
  std::vector<int64_t> sizes;
};

// Cuts the slots into lots that are listed together.
std::vector<std::vector<Slot>> Lots(const std::vector<SlotCount>& counts) {
  std::vector<std::vector<Slot>> lots;
  int64_t keys = 0;
  for (const SlotCount& count : counts) {
    if (lots.empty() || keys >= kGroupKeys || lots.back().size() == kGroupSlots) {
      lots.emplace_back();
      keys = 0;
    }
    lots.back().push_back(count.slot);
    keys += count.keys;
  }
  return lots;
}

Task<> AwaitAll(std::vector<Future<Reply>> replies) {
  for (Future<Reply>& reply : replies) co_await reply;
}

// What the migrations to one target have in common.
struct Convoy {
  Throttle throttle;
  bool any_size = false;
  SlotSet skipped;
  std::exception_ptr failure;  // the first; the others stop after their groups
};

// Carries out one migration.
class KeyMigrator {
 public:
  KeyMigrator(const Migration& migration, Convoy& convoy)
      : migration_(migration),
        convoy_(convoy),
        source_(migration.source.server()),
        target_(migration.target.server()) {
    source_.set_timeout(2 * kMigrateTimeout);
    target_.set_timeout(2 * kMigrateTimeout);
  }

  ~KeyMigrator() {
    source_.set_timeout(migration_.nodes.access().timeout);
    target_.set_timeout(migration_.nodes.access().timeout);
  }

  Task<> Run() {
    migration_.Announce("key by key");
    const std::vector<SlotCount> counts = co_await CountKeysBySlot(source_, migration_.slots);
    const std::vector<std::vector<Slot>> lots = Lots(counts);
    for (const std::vector<Slot>& lot : lots) {
      std::vector<SlotKeys> listed = co_await List(lot);
      co_await MoveInGroups(std::move(listed));
    }
  }

 private:
  Task<SlotKeys> ListSlot(Slot slot) {
    Reply list = co_await source_.Call("CLUSTER", "GETKEYSINSLOT", slot, kMostKeysListed);
    SlotKeys keys{slot};
    keys.names.reserve(list.items.size());
    for (Reply& key : list.items) keys.names.push_back(std::move(key.text));
    keys.sizes = co_await WeighKeys(source_, 0, keys.names);
    co_return keys;
  }

  Task<std::vector<SlotKeys>> List(std::vector<Slot> slots) {
    std::vector<Task<SlotKeys>> listings;
    listings.reserve(slots.size());
    for (const Slot slot : slots) listings.push_back(ListSlot(slot));
    std::vector<SlotKeys> listed;
    for (Task<SlotKeys>& listing : listings) listed.push_back(co_await listing);
    co_return listed;
  }

  bool Skips(const SlotKeys& slot) {
    for (size_t i = 0; i < slot.names.size(); ++i) {
      if (convoy_.any_size || slot.sizes[i] < kBigKeyBytes) continue;
      migration_.progress.Warn(fmt::format("slot {} stays: key '{}' takes {} MB", slot.slot,
                                           Printable(slot.names[i]), slot.sizes[i] >> 20));
      convoy_.skipped.set(slot.slot);
    }
    return convoy_.skipped[slot.slot];
  }

  // The rate is kept, and Ctrl-C obeyed, between groups: no slot is half moved then.
  Task<> MoveInGroups(std::vector<SlotKeys> listed) {
    const uint64_t limit = std::min(kGroupBytes, convoy_.throttle.burst());
    for (auto next = listed.begin(); next != listed.end();) {
      if (convoy_.failure) std::rethrow_exception(convoy_.failure);
      std::vector<SlotKeys> group;
      uint64_t bytes = 0;
      for (; next != listed.end() && bytes < limit; ++next) {
        if (Skips(*next)) continue;
        for (const int64_t size : next->sizes) bytes += size;
        group.push_back(std::move(*next));
      }
      co_await MoveGroup(std::move(group));
      co_await convoy_.throttle.Spend(bytes);
    }
  }

  // The target is told first each time. Otherwise clients would be sent to and fro.
  Task<> MoveGroup(std::vector<SlotKeys> group) {
    std::vector<Slot> slots;
    slots.reserve(group.size());
    for (const SlotKeys& slot : group) slots.push_back(slot.slot);
    // An earlier mover may have got as far as telling the target.
    std::erase_if(group,
                  [this](const SlotKeys& slot) { return migration_.target.self.slots[slot.slot]; });
    std::vector<Slot> open;
    open.reserve(group.size());
    for (const SlotKeys& slot : group) open.push_back(slot.slot);

    co_await Mark(target_, open, "IMPORTING", migration_.source.id());
    co_await Mark(source_, open, "MIGRATING", migration_.target.id());
    // No new key arises on the source now, so the second list is the last but for expired keys.
    do {
      co_await Carry(group);
      group = co_await List(open);
    } while (!std::ranges::all_of(group, [](const SlotKeys& slot) { return slot.names.empty(); }));
    co_await Mark(target_, open, "NODE", migration_.target.id());
    try {
      co_await Mark(source_, slots, "NODE", migration_.target.id());
    } catch (const ServerError& error) {
      // Gossip tells it too. Once its last slot is gone it may have become a replica, or its
      // replicas, which Valkey 8 waits for, may have left for the target.
      const bool demoted = error.reply.find("SETSLOT only with") != std::string::npos;
      if (!demoted && !error.reply.starts_with("NOREPLICAS")) throw;
    }
    migration_.progress.Moved(static_cast<int>(slots.size()));
  }

  static Task<> Mark(Connection& node, const std::vector<Slot>& slots, const char* state,
                     const std::string& id) {
    std::vector<Future<Reply>> replies;
    replies.reserve(slots.size());
    for (const Slot slot : slots)
      replies.push_back(node.Call("CLUSTER", "SETSLOT", slot, state, id));
    return AwaitAll(std::move(replies));
  }

  Task<> Carry(const std::vector<SlotKeys>& group) {
    std::vector<Future<Reply>> round;
    size_t keys = 0;
    uint64_t bytes = 0;
    for (const SlotKeys& slot : group) {
      std::vector<std::string_view> names;
      for (size_t i = 0; i < slot.names.size(); ++i) {
        names.emplace_back(slot.names[i]);
        bytes += slot.sizes[i];
        const bool full = ++keys == kRoundKeys || bytes >= kRoundBytes;
        if (full || i + 1 == slot.names.size()) round.push_back(Migrate(std::exchange(names, {})));
        if (!full) continue;
        co_await AwaitAll(std::exchange(round, {}));
        Report(std::exchange(keys, 0), std::exchange(bytes, 0));
      }
    }
    co_await AwaitAll(std::move(round));
    Report(keys, bytes);
  }

  void Report(size_t keys, uint64_t bytes) {
    migration_.progress.Copied(static_cast<int64_t>(keys), static_cast<int64_t>(bytes));
  }

  // While the source has a key, clients use that copy. So it replaces any that a MIGRATE which
  // timed out has left on the target.
  Future<Reply> Migrate(const std::vector<std::string_view>& keys) {
    const Credentials& login = migration_.nodes.access().credentials;
    std::vector<std::string> auth;
    if (!login.password.empty())
      auth = {"AUTH2", login.user.empty() ? "default" : login.user, login.password};
    const ClusterNode& target = migration_.target.self;
    return source_.Call("MIGRATE", target.ip, target.address.port, "", 0, kMigrateTimeout.count(),
                        "REPLACE", auth, "KEYS", keys);
  }

  const Migration& migration_;
  Convoy& convoy_;
  Connection& source_;
  Connection& target_;
};

// Runs one migrator after another. Several of these share the list.
Task<> WorkThrough(std::deque<KeyMigrator>& migrators, size_t& started, Convoy& convoy) {
  try {
    while (started < migrators.size() && !convoy.failure) co_await migrators[started++].Run();
  } catch (const Error&) {
    if (!convoy.failure) convoy.failure = std::current_exception();
  }
}

}  // namespace

Task<std::vector<SlotCount>> CountKeysBySlot(Connection& node, SlotSet slots) {
  std::vector<SlotCount> counts;
  std::vector<Future<Reply>> replies;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    counts.push_back({slot});
    replies.push_back(node.Call("CLUSTER", "COUNTKEYSINSLOT", slot));
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    Future<Reply>& pending = replies[i];
    const Reply reply = co_await pending;
    counts[i].keys = reply.integer;
  }
  co_return counts;
}

Task<SlotSet> MigrateKeys(std::vector<Migration> migrations, bool any_size) {
  Convoy convoy{Throttle(migrations[0].nodes.loop(), migrations[0].options), any_size};
  std::deque<KeyMigrator> migrators;
  for (const Migration& migration : migrations) migrators.emplace_back(migration, convoy);
  size_t started = 0;
  std::array<Task<>, kMostSources> lanes;
  for (Task<>& lane : lanes) lane = WorkThrough(migrators, started, convoy);
  for (Task<>& lane : lanes) co_await lane;
  if (convoy.failure) std::rethrow_exception(convoy.failure);
  co_return convoy.skipped;
}

}  // namespace keyway
