#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace keyway {

// Finds where a RESP2 or RESP3 reply ends, without decoding it and at any depth.
class ReplyFramer {
 public:
  static constexpr size_t kIncomplete = 0;
  static constexpr size_t kMalformed = SIZE_MAX;

  // The size of the `count` replies that `input` starts with. After kIncomplete, call again with
  // the same bytes and more; the work done so far is not repeated.
  size_t Measure(std::string_view input, uint32_t count = 1);

 private:
  size_t scanned_ = 0;
  uint64_t values_left_ = 0;
};

// These take apart replies that are known to be whole.

// Removes the first reply from `replies` and returns it.
std::string_view TakeReply(std::string_view& replies);
// Removes an aggregate's header from `reply`, which leaves its elements, and returns their number
// as the header gives it: -1 for a RESP2 nil.
int64_t TakeHeader(std::string_view& reply);

inline bool IsError(std::string_view reply) { return reply[0] == '-' || reply[0] == '!'; }
inline bool IsNil(std::string_view reply) {
  return reply[0] == '_' || reply.starts_with("*-1") || reply.starts_with("$-1");
}

}  // namespace keyway
