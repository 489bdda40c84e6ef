#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

using Args = std::span<const std::string_view>;

struct RequestLimits {
  static constexpr int64_t kMaxArguments = int64_t{1} << 24;

  size_t max_bulk_bytes = size_t{512} << 20;
  size_t max_request_bytes = size_t{1} << 30;
  // Until a client has logged in, Redis allows it 10 arguments of 16 KiB.
  bool logged_in = true;
};

// One request. Its views point into the framer's input, or into `rewritten`.
struct Request {
  // Empty for input that Redis passes over, such as a blank line.
  std::vector<std::string_view> args;
  // The request as a well-formed array of bulk strings, safe to send on a shared link.
  std::string_view wire;
  size_t input_bytes = 0;
  // Holds `wire` if the input was inline, or was an array with sloppy line ends.
  std::string rewritten;
  // After kError: the error reply's text, in Redis's words.
  std::string error;
};

// Finds requests in a client's bytes, in place.
class RequestFramer {
 public:
  enum class Status { kRequest, kIncomplete, kError };

  // Reads the request that `input` starts with. After kIncomplete, call again with the same bytes
  // and more; the total work stays linear.
  Status Next(std::string_view input, const RequestLimits& limits, Request& request);

 private:
  Status NextArray(std::string_view input, const RequestLimits& limits, Request& request);
  Status NextInline(std::string_view input, Request& request);

  // How far an incomplete request has been checked.
  size_t checked_bytes_ = 0;
  int64_t arguments_left_ = 0;
};

// Removes the first request from bytes that are known to be well formed, and returns its arguments.
std::vector<std::string_view> TakeRequest(std::string_view& requests);

}  // namespace keyway
