#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "common/slots/slot.h"

namespace keyway {

// Finds hot keys, hot slots and big replies, in bounded memory.
class Sampler {
 public:
  static constexpr size_t kBigReplyBytes = 64 << 10;

  // Called for every routed key.
  void SeeKey(std::string_view key, Slot slot) {
    if (--countdown_ == 0) Sample(key, slot);
  }

  // Called for every reply of kBigReplyBytes or more.
  void SeeBigReply(std::string_view command, std::string_view key, size_t bytes);

 private:
  void Sample(std::string_view key, Slot slot);

  uint32_t countdown_ = 1;
};

}  // namespace keyway
