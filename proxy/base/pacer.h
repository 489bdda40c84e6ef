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
  static constexpr int kNoLink = -1;

  void OnRequest(size_t bytes) {
    ++in_flight_;
    NoteSize(bytes);
  }
  void OnReply(size_t bytes) {
    --in_flight_;
    NoteSize(bytes);
  }
  // A request has gone out as this many, or has had all their replies.
  void OnSplit(uint32_t parts) { extra_parts_ += parts - 1; }
  void OnMerged(uint32_t parts) { extra_parts_ -= parts - 1; }
  // What a client has sent in one piece, `cycle` after it last did.
  struct Input {
    uint32_t cycle = 0;
    uint32_t requests = 0;
    size_t bytes = 0;
  };
  void OnClientInput(uint32_t now, const Input& input, size_t shards);
  // A shard has answered a request that spent `queueing` there, beyond the network's round trip.
  void OnShardInput(uint32_t queueing) { queueing_.Add(queueing); }
  // The link with this descriptor has been written to, or owes nothing any more.
  void OnLinkWritten(int descriptor) { last_written_ = descriptor; }
  void OnLinkIdle(int descriptor) {
    if (descriptor == last_written_) last_written_ = kNoLink;
  }
  // Call just before the loop waits.
  void Pause();

  // A pass should take at least `period`, unless the `watched` link answers first.
  struct Pace {
    uint32_t period = 0;
    int watched = kNoLink;
  };
  Pace CurrentPace() const;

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

  static constexpr size_t kLargeBytes = 32 << 10;
  static constexpr uint32_t kPassesAfterLarge = 32;
  void NoteSize(size_t bytes) {
    if (bytes >= kLargeBytes) large_passes_ = kPassesAfterLarge;
  }

  uint32_t PeriodByQueueing() const;
  uint32_t PeriodByCycle() const;

  uint32_t in_flight_ = 0;
  uint32_t extra_parts_ = 0;
  MovingAverage queueing_;
  MovingAverage cycle_;
  MovingAverage gap_;       // between the inputs of any clients
  MovingAverage requests_;  // in each of those
  size_t shards_ = 0;
  uint32_t last_input_ = 0;
  int last_written_ = kNoLink;
  uint32_t large_passes_ = 0;  // how many more count as carrying large values
  uint64_t pass_started_ = 0;
};

}  // namespace keyway
