#pragma once

#include <cstdint>

namespace keyway {

// Spaces a busy worker's loop passes out, as a network card moderates its interrupts. A wake-up and
// a write cost the same for one request as for twenty, here and on the shards, so under load it is
// cheaper to let some gather. The pause is a small share of the time that the shards take anyway,
// and there is none for light traffic, nor for a worker that has no time to spare.
class Pacer {
 public:
  void OnRequest() { ++in_flight_; }
  void OnReply() { --in_flight_; }
  // Takes the time that a shard needed for a request.
  void OnLatency(uint32_t micros);
  // Call just before the loop waits.
  void Pause();

 private:
  uint32_t in_flight_ = 0;
  uint32_t latency_micros_ = 0;  // a moving average
  uint64_t pass_started_ = 0;    // in microseconds
};

}  // namespace keyway
