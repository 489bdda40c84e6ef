#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/slots/slot_map.h"

namespace keyway {

// A cluster's bus brings each message to every node. This passes on those of one node, the lead,
// and compares them with those of a standby, which can thus take over where the lead stopped.
//
// Messages have no identity, and nodes interleave different publishers differently, so they are
// matched by content. One that the other node has not sent after two rounds is taken to be one that
// it never got, as happens when a subscription begins.
class Bus {
 public:
  explicit Bus(std::function<void(std::string_view)> deliver) : deliver_(std::move(deliver)) {}

  void OnMessage(ShardId from, std::string_view message);
  // Call when both nodes have been read up to a moment well after the previous call.
  void EndRound();
  // The standby becomes the lead, and there is no standby.
  void HandOver();
  void SetStandby(ShardId shard);

  ShardId lead() const { return lead_; }
  ShardId standby() const { return standby_; }
  // Whether the standby has been followed for long enough to take over without a mistake.
  bool is_warm() const { return standby_ != kNoShard && round_ >= standby_since_ + 2; }
  bool is_idle() const { return ahead_.empty() && behind_.empty() && repeats_.empty(); }
  size_t bytes() const { return ahead_.bytes() + behind_.bytes(); }

 private:
  // Messages that await their match, the oldest first.
  class Ledger {
   public:
    struct Entry {
      size_t hash = 0;
      uint64_t round = 0;
      std::string message;
    };

    void Add(Entry entry);
    // Removes the newest match, so that a surplus among equal messages grows old.
    bool Take(size_t hash);
    void DropBefore(uint64_t round);

    const std::list<Entry>& entries() const { return entries_; }
    bool empty() const { return entries_.empty(); }
    size_t bytes() const { return bytes_; }

   private:
    using Places = std::list<std::list<Entry>::iterator>;
    void Erase(size_t hash, Places& places, Places::iterator place);

    std::list<Entry> entries_;
    std::unordered_map<size_t, Places> by_hash_;
    size_t bytes_ = 0;
  };

  std::function<void(std::string_view)> deliver_;
  ShardId lead_ = kNoShard;
  ShardId standby_ = kNoShard;
  uint64_t round_ = 0;
  uint64_t standby_since_ = 0;
  Ledger ahead_;    // sent by the lead only
  Ledger behind_;   // sent by the standby only
  Ledger repeats_;  // passed on from an earlier lead, and yet to come from this one
};

}  // namespace keyway
