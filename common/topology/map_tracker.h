#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "common/topology/stored_map.h"

namespace keyway {

struct AddressHash {
  size_t operator()(const Address& address) const {
    const std::hash<std::string> hash;
    return hash(address.host) ^ hash(address.path) ^ hash(address.service) ^ address.port;
  }
};

template <typename Value>
using ByAddress = std::unordered_map<Address, Value, AddressHash>;

// Decides, from what servers were seen to hold, which map counts, which slots must wait, and what
// should be written where. It does no I/O: proxies and keywayctl report to it, and act on it.
class MapTracker {
 public:
  // Take one before each read or attempt to connect, and report the outcome with it.
  using Ticket = uint64_t;

  // A compare-and-set to try on one server.
  struct Write {
    MapPtr expected;
    MapPtr next;
  };

  // `name` signs the changes that it proposes.
  explicit MapTracker(std::string name) : name_(std::move(name)) {}

  Ticket NextTicket() { return ++clock_; }
  // Throws UsageError if the map is of another deployment.
  void Saw(const Address& server, Ticket ticket, const std::string& run_id, MapPtr map);
  // The server is unreachable, silent or no primary.
  void Lost(const Address& server, Ticket ticket);
  // What was reported about the server is too old to go by.
  void Forget(const Address& server) { views_.erase(server); }
  // The server answered a Write with an error.
  void Refused(const Address& server);
  // The connection that `hold` names was killed on the process `run_id`, which still stored `hold`
  // afterwards.
  void KilledMover(const std::string& run_id, const MapPtr& hold);
  // No admin was found at work while `map`, which has a pending pin, was the newest.
  void MissedAdmin(const MapPtr& map) { pin_abandoned_ |= IsSame(map, newest_); }

  const MapPtr& newest() const { return newest_; }
  MapPtr CopyOn(const Address& server) const { return ViewOf(server).map; }
  bool Heard(const Address& server) const { return ViewOf(server).heard_at > 0; }
  // Whether a link that has read this server's map, after naming itself, may carry commands there.
  // A new process is doubted until the other shards were read, since it may have an old snapshot.
  bool Trusts(const Address& server) const;
  // Whether a decision waits for this server to be read again.
  bool NeedsRead(const Address& server) const;
  std::optional<Write> WriteFor(const Address& server) const;

  // The newest map's move as proxies must obey it.
  std::optional<Move> CurrentMove() const;
  // Whether a mover's hold is in force, which KilledMover can end.
  bool IsHeldByMover() const;
  // Whether only the move's target can tell who owns its slots.
  bool AwaitsTarget() const { return FlipIsTentative() || SourceWasReplaced(); }

 private:
  struct View {
    std::string run_id;
    MapPtr map;
    Ticket heard_at = 0;
    Ticket doubted_at = 0;  // 0: not doubted
    bool reachable = false;
    bool refuses_writes = false;
  };

  const View& ViewOf(const Address& server) const;
  const View& ViewOf(ShardId shard) const { return ViewOf(newest_->At(shard).address); }
  bool OthersHeardSince(const View& view) const;
  bool FlipIsTentative() const;
  bool SourceWasReplaced() const;
  MapPtr WantedOnTarget() const;
  MapPtr WithoutPendingPin() const;
  void EndDoubts();

  std::string name_;
  Ticket clock_ = 0;
  ByAddress<View> views_;
  // These two spare a settled deployment every walk over its shards.
  Ticket last_doubt_ = 0;
  bool has_doubts_ = false;  // that could end
  MapPtr newest_;
  // These four are about `newest_`.
  Ticket newest_since_ = 0;
  bool beyond_source_ = false;  // a shard other than the move's source was seen to store it
  bool mover_killed_ = false;
  bool pin_abandoned_ = false;
};

// The map that takes back a flip which its target never stored.
StoredMap WithoutFlip(const StoredMap& flip);

}  // namespace keyway
