#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace keyway {

// Spaces a busy worker's loop passes out, as a network card moderates its interrupts. A wake-up and
// a write cost the same for one request as for twenty, here and on the shards, so under load it is
// cheaper to let some gather. There is no pause for light traffic, for a few clients that wait on
// each reply, or for a worker that has no time to spare. All times are in microseconds.
class Pacer {
 public:
  void OnRequest(size_t bytes) {
    ++in_flight_;
    NoteSize(bytes);
  }
  void OnReply(size_t bytes) {
    --in_flight_;
    NoteSize(bytes);
  }
  // A client has sent something, `cycle` after it last did.
  void OnClientInput(uint32_t now, uint32_t cycle);
  // A shard has answered a request that spent `queueing` there, beyond the network's round trip.
  void OnShardInput(uint32_t queueing) { queueing_.Add(queueing); }
  // Call just before the loop waits.
  void Pause();

  // The least time that a pass should take now.
  uint32_t Period() const;

 private:
  class MovingAverage {
   public:
    void Add(uint32_t sample) { sum_ += std::min(sample, kMaxSample) - get(); }
    uint32_t get() const { return sum_ / kSamples; }

   private:
    static constexpr uint32_t kSamples = 32;
    static constexpr uint32_t kMaxSample = 4000;
    uint32_t sum_ = 0;
  };

  // Large values gain nothing from a pause, which would only let the sockets fill up.
  static constexpr size_t kLargeBytes = 32 << 10;
  static constexpr uint32_t kPassesAfterLarge = 32;
  void NoteSize(size_t bytes) {
    if (bytes >= kLargeBytes) unpaced_passes_ = kPassesAfterLarge;
  }

  uint32_t in_flight_ = 0;
  MovingAverage queueing_;
  MovingAverage cycle_;
  MovingAverage gap_;  // between the inputs of any clients
  uint32_t last_input_ = 0;
  uint32_t unpaced_passes_ = 0;
  uint64_t pass_started_ = 0;
};

}  // namespace keyway
