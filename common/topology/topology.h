#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "common/resp/reply.h"
#include "common/slots/pins.h"
#include "common/slots/slot_map.h"

namespace keyway {

// Channels, functions and temporary keys that start with this are Keyway's own. Clients can
// neither see nor use them.
inline constexpr std::string_view kReservedPrefix = "__keyway";
// Carries the text of the stored map whenever a shard's copy changes.
inline constexpr std::string_view kMapChannel = "__keyway__:map";
// Carries the name of a key in a moving slot whose changes the source will not report.
inline constexpr std::string_view kUntrackedChannel = "__keyway__:untracked";

struct Shard {
  ShardId id = 0;
  std::string name;  // how errors, logs and metrics call it
  Address primary;   // never a Sentinel address; empty while unknown
  std::vector<Address> replicas;
  // Grows when the links to this shard must be dropped: after a failover or a restart.
  uint64_t generation = 0;
  // Topology::ownership when this plain shard last gained slots, or may have.
  uint64_t gained_at = 0;
  bool healthy = true;

  bool operator==(const Shard&) const = default;
};

// An open move between plain shards.
struct Move {
  ShardId source = 0;
  ShardId target = 0;
  SlotSet slots;  // their keys may exist on both shards
  SlotSet held;   // commands on these wait
  bool holds_only_writes = false;
  std::chrono::milliseconds max_hold{0};

  bool operator==(const Move&) const = default;
};

// What all shards have in common, or the least of what they offer.
struct ServerFacts {
  std::string server = "redis";
  std::string version;  // redis_version
  int databases = 16;
  size_t max_bulk_bytes = size_t{512} << 20;   // proto-max-bulk-len
  size_t max_request_bytes = size_t{1} << 30;  // client-query-buffer-limit
  bool needs_password = false;  // whether they refuse a connection that has not logged in
  // The reply to COMMAND. The pointer changes only when the commands do.
  std::shared_ptr<const Reply> commands;

  bool operator==(const ServerFacts&) const = default;
};

// All that routing needs to know, for either kind of backend. Immutable once published.
struct Topology {
  const Shard* Find(ShardId id) const {
    const auto found = std::ranges::find(shards, id, &Shard::id);
    return found == shards.end() ? nullptr : &*found;
  }

  // Whether links to this shard must show this epoch in their names.
  bool Fences(ShardId id) const {
    return !cluster && (!move || id == move->source || id == move->target);
  }

  // If not empty, nothing can be routed yet, and this says why.
  std::string not_ready = "the shards have not answered yet";
  bool cluster = false;
  uint64_t epoch = 0;
  // Changes whenever keys may have changed shards, and is the same in every proxy. For plain shards
  // it counts the changes; for a cluster it is a hash.
  uint64_t ownership = 0;
  std::vector<Shard> shards;  // by ascending id
  SlotMap slots;
  Pins pins;
  std::optional<Move> move;
  std::map<Slot, ShardId> imports;  // a cluster's half-moved slots, and where each is going
  // The open plan's progress, in slots.
  int planned_slots = 0;
  int moved_slots = 0;
  ServerFacts facts;
};

}  // namespace keyway
