#pragma once

#include "common/base/ring.h"
#include "common/net/outbox.h"
#include "common/resp/reply_framer.h"
#include "proxy/stats/request_stats.h"

namespace keyway {

// Puts one client's replies in the order of its requests. A reply that is next goes straight to the
// outbox; one that is early waits in its request's place.
class ReplyQueue {
 public:
  // Reserves the next place, and returns its tag.
  uint32_t Expect(RequestStats* traffic, uint32_t now) {
    const uint32_t tag = places_.tail();
    Place& place = places_.Push();
    place.traffic = traffic;
    place.started = now;
    place.ends_batch = false;
    return tag;
  }

  // Marks the newest place as the last of the requests that came together.
  void EndBatch() {
    if (!places_.empty()) places_.back().ends_batch = true;
  }

  // Returns whether the reply completed a batch, which is then worth a write.
  [[gnu::always_inline]] bool Fill(uint32_t tag, const Frame& reply, uint32_t now, Outbox& outbox) {
    Place& place = places_[tag];
    place.traffic->Record(now - place.started, IsError(reply.bytes));
    if (tag != places_.head()) {
      place.reply = arena_.Keep(reply);
      early_bytes_ += reply.bytes.size();
      return false;
    }
    outbox.Append(reply);
    bool ends_batch = place.ends_batch;
    for (places_.Pop(); early_bytes_ > 0 && places_.front().reply.block; places_.Pop()) {
      const Slice early = std::move(places_.front().reply);
      outbox.Append(early.frame());
      early_bytes_ -= early.bytes.size();
      ends_batch |= places_.front().ends_batch;
    }
    if (!places_.empty()) return ends_batch;
    arena_.Release();
    return true;
  }

  size_t early_bytes() const { return early_bytes_; }
  bool is_large() const { return places_.capacity() > kSmallCapacity; }
  void Shrink() { places_.Shrink(); }
  // Drops every place. Their tags must not be used again.
  void Clear() { *this = {}; }

 private:
  static constexpr uint32_t kSmallCapacity = 4;

  struct Place {
    Slice reply;  // has a block only while an early reply waits
    RequestStats* traffic = nullptr;
    uint32_t started = 0;
    bool ends_batch = false;
  };

  Ring<Place> places_;
  Arena arena_;
  size_t early_bytes_ = 0;
};

}  // namespace keyway
