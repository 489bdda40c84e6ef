#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace keyway {

// Answered requests, their errors and their latency.
struct RequestStats {
  // Bucket i counts latencies below kFirstBoundMicros << i. The last has no upper bound.
  static constexpr uint32_t kFirstBoundMicros = 64;
  static constexpr uint32_t kBuckets = 19;

  void Record(uint32_t micros, bool error) {
    ++buckets[std::min<uint32_t>(std::bit_width(micros / kFirstBoundMicros), kBuckets - 1)];
    total_micros += micros;
    errors += error ? 1 : 0;
  }

  uint64_t requests() const {
    uint64_t sum = 0;
    for (const uint64_t count : buckets) sum += count;
    return sum;
  }

  RequestStats& operator+=(const RequestStats& other) {
    for (uint32_t i = 0; i < kBuckets; ++i) buckets[i] += other.buckets[i];
    total_micros += other.total_micros;
    errors += other.errors;
    return *this;
  }

  uint64_t total_micros = 0;
  uint64_t errors = 0;
  std::array<uint64_t, kBuckets> buckets{};
};

}  // namespace keyway
