#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/error.h"
#include "common/net/address.h"
#include "common/slots/pins.h"
#include "common/slots/slot_map.h"
#include "common/topology/topology.h"

namespace keyway {

struct Member {
  ShardId id = 0;
  Address address;  // may be a Sentinel address
  double weight = 1;
  uint64_t gained_at = 0;  // as in Shard
};

struct Transfer {
  ShardId source = 0;
  ShardId target = 0;
  SlotSet slots;

  bool operator==(const Transfer&) const = default;
};

// What an admin set out to do, and has not finished. A slot of a step is done once its target owns
// it.
struct StoredPlan {
  std::string summary;
  std::string admin;  // who last worked on it
  std::vector<Transfer> steps;
  std::vector<ShardId> joining;
  std::vector<ShardId> leaving;
  bool lifts_pin = false;  // otherwise a pending pin is being set
};

struct StoredMove : Move {
  // The source's process that the copy is made from. Empty once the copy is known to be void.
  std::string source_run_id;
  std::string target_run_id;
  // The mover's connection on the source. Only that connection may follow a hold with a flip.
  int64_t mover_client_id = 0;
  // The slots that this very epoch gives to the target. It counts once the target stores it.
  SlotSet flipped;
};

struct Change {
  uint64_t epoch = 0;
  int64_t unix_seconds = 0;
  std::string admin;
  std::string what;
};

// The record that every plain shard holds a copy of. docs/resharding.md describes its text.
struct StoredMap {
  static constexpr int kFormat = 1;
  static constexpr size_t kMaxHistory = 50;
  static constexpr size_t kMaxPins = 1024;
  static constexpr size_t kMaxTextBytes = 4 << 20;

  // Epoch 1 of a new deployment. Shard ids are positions in `shards`.
  static StoredMap First(const std::vector<Address>& shards, const SlotMap& slots,
                         std::string_view admin);
  // Throws Error, naming the fault, unless the text is a whole and consistent map.
  static StoredMap Parse(std::string_view text);
  // JSON in printable ASCII. With an `indent` it spans several lines.
  std::string ToText(int indent = -1) const;

  // A copy to change and store as a later epoch. It holds no slot, and flips none.
  StoredMap Next(uint64_t epochs = 1) const;
  void Record(std::string_view admin, std::string_view what);
  void Give(const SlotSet& given, ShardId owner);
  // Ends the open plan and move, and leaves a pending pin as it was before them.
  void ClosePlan();

  bool HasPendingPin() const { return std::ranges::any_of(pins.list, &Pin::pending); }
  const Member* Find(ShardId id) const;
  const Member* Find(const Address& address) const;
  const Member& At(ShardId id) const;  // throws Error if there is none
  // These throw Error if there is none.
  const StoredPlan& OpenPlan() const { return Open(plan); }
  StoredPlan& OpenPlan() { return Open(plan); }
  const StoredMove& OpenMove() const { return Open(move); }
  StoredMove& OpenMove() { return Open(move); }
  // The shard whose compare-and-set makes the next epoch.
  ShardId Decider() const { return move ? move->source : shards.front().id; }

  std::string deployment;
  uint64_t epoch = 0;
  std::string stamp;  // random; tells rival proposals for one epoch apart
  uint64_t ownership = 0;
  std::vector<Member> shards;  // by ascending id
  SlotMap slots;
  Pins pins;
  std::optional<StoredPlan> plan;
  std::optional<StoredMove> move;
  std::vector<Change> history;  // the oldest first

 private:
  template <typename Optional>
  static auto Open(Optional& part) -> decltype(*part) {
    if (!part) throw Error("no plan or move is open");
    return *part;
  }
};

// Null stands for a server that has no map.
using MapPtr = std::shared_ptr<const StoredMap>;

inline MapPtr Share(StoredMap map) { return std::make_shared<const StoredMap>(std::move(map)); }
bool IsNewer(const MapPtr& map, const MapPtr& than);
inline bool IsSame(const MapPtr& a, const MapPtr& b) { return !IsNewer(a, b) && !IsNewer(b, a); }

}  // namespace keyway
