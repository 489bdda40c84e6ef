#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/topology/topology.h"

namespace keyway {

// The shards that one pass of a scan stops at. Proxies agree on their order if they agree on
// Topology::ownership. The targets of half-moved slots come last, even if for a second time, so
// that a key which migrates during the pass moves ahead of it.
std::vector<ShardId> ScanStops(const Topology& topology);

// How far a SCAN has come. It needs no state in the proxy, so a scan may go through any of them.
//
// It carries a checksum of what its position depends on: the ownership, and the server process that
// gave the position out. If either changes, the pass goes on, and another follows it.
class ScanCursor {
 public:
  // Any number is taken, as by Redis. 0 is the start. There must be a stop.
  ScanCursor(uint64_t number, uint64_t ownership, size_t stops);

  size_t stop() const { return stop_; }
  // That shard's own cursor.
  uint64_t position() const { return position_; }
  // Takes the cursor that the shard answered with. `server` stands for its process. Call it once.
  void Advance(uint64_t position, uint64_t server);
  bool ends_pass() const { return stop_ == stops_; }

  // The number for the client: 0 if the scan is whole, given the latest ownership. It fits a signed
  // 64-bit integer. Returns nothing if the position is too large for that.
  std::optional<uint64_t> Encode(uint64_t ownership) const;

 private:
  uint64_t Checksum(int bits) const;

  const uint64_t ownership_;
  const size_t stops_;
  size_t stop_ = 0;
  uint64_t position_ = 0;
  uint64_t server_ = 0;
  bool again_ = false;  // another pass must follow
  int checksum_bits_ = 0;
  uint64_t checksum_ = 0;
};

}  // namespace keyway
