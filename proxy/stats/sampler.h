#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/slots/slot.h"

namespace keyway {

// What samplers have found. Keys are cut to Sampler::kKeptKeyBytes.
struct Findings {
  struct BigReply {
    std::string command;
    std::string key;
    size_t bytes = 0;  // the largest seen
    uint64_t count = 0;
    std::chrono::steady_clock::time_point last_seen;
  };

  // Estimated uses a second.
  std::map<std::pair<std::string, Slot>, double> keys;
  std::map<Slot, double> slots;
  std::vector<BigReply> big_replies;
};

// Finds hot keys, hot slots and big replies, in bounded memory. Light traffic is counted exactly;
// the heavier it gets, the fewer keys are looked at.
class Sampler {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kBigReplyBytes = 64 << 10;
  static constexpr size_t kKeptKeyBytes = 200;
  // Rates are taken over the current window and the one before.
  static constexpr std::chrono::seconds kWindow{10};
  static constexpr std::chrono::minutes kBigReplyMemory{5};

  Sampler() = default;
  explicit Sampler(Clock::time_point (*now)()) : now_(now) {}

  // Called for every routed key.
  void SeeKey(std::string_view key, Slot slot) {
    if (--countdown_ == 0) Sample(key, slot);
  }

  // Called for every reply of kBigReplyBytes or more.
  void SeeBigReply(std::string_view command, std::string_view key, size_t bytes);

  void AddTo(Findings& findings) const;

 private:
  struct Tally {
    uint64_t uses = 0;
    uint64_t samples = 0;
  };
  struct Window {
    int64_t number = 0;
    uint64_t samples = 0;
    std::unordered_map<std::string, Tally> keys;  // each followed by the two bytes of its slot
    std::unordered_map<Slot, Tally> slots;
  };

  void Sample(std::string_view key, Slot slot);

  uint32_t countdown_ = 1;
  uint32_t stride_ = 1;  // how many keys the next sample stands for
  Clock::time_point (*now_)() = Clock::now;
  Clock::time_point started_ = now_();
  std::minstd_rand random_;
  Window current_;
  Window previous_;
  std::vector<Findings::BigReply> big_replies_;
};

}  // namespace keyway
