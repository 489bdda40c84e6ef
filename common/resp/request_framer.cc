#include "common/resp/request_framer.h"

#include <cstring>
#include <optional>

#include "common/base/text.h"
#include "common/resp/encode.h"
#include "common/resp/inline_request.h"

namespace keyway {
namespace {

using Status = RequestFramer::Status;

constexpr size_t kMaxLineBytes = 64 << 10;
constexpr int64_t kMaxArgumentsBeforeLogin = 10;
constexpr size_t kMaxBulkBytesBeforeLogin = 16 << 10;
constexpr int kMaxQuickDigits = 9;

[[gnu::cold]] Status Fail(Request& request, std::string_view cause) {
  request.error = "ERR Protocol error: " + std::string(cause);
  return Status::kError;
}

// Walks the lines of an array request.
struct Cursor {
  static bool AtLineEnd(const char* at) { return std::memcmp(at, "\r\n", 2) == 0; }

  // Reads a line of a type byte and a number, such as "$3". Returns false if it is not all there.
  // `number` is left empty if the line holds none.
  [[gnu::always_inline]] bool ReadHeader(std::optional<int64_t>& number) {
    const char* digit = next + 1;
    int64_t value = 0;
    for (; end - digit > 2 && *digit >= '0' && *digit <= '9' && digit - next <= kMaxQuickDigits;
         ++digit) {
      value = value * 10 + (*digit - '0');
    }
    if (value == 0 || next[1] == '0' || !AtLineEnd(digit)) return ReadOddHeader(number);
    number = value;
    next = digit + 2;
    return true;
  }

  [[gnu::noinline]] bool ReadOddHeader(std::optional<int64_t>& number) {
    const std::string_view rest(next, end);
    const size_t line = rest.substr(0, kMaxLineBytes).find('\r');
    if (line == std::string_view::npos || line + 2 > rest.size()) return false;
    number = ParseRedisInteger(rest.substr(1, line - 1));
    sloppy |= rest[line + 1] != '\n';
    next += line + 2;
    return true;
  }

  size_t left() const { return end - next; }

  const char* next;
  const char* end;
  // Redis skips the bytes where a line end belongs without looking, but Valkey hangs up on them.
  bool sloppy = false;
};

Status ReadCount(Cursor& cursor, const RequestLimits& limits, Request& request, int64_t& count) {
  std::optional<int64_t> number;
  if (!cursor.ReadHeader(number)) {
    return cursor.left() > kMaxLineBytes ? Fail(request, "too big mbulk count string")
                                         : Status::kIncomplete;
  }
  if (!number || *number > RequestLimits::kMaxArguments) {
    return Fail(request, "invalid multibulk length");
  }
  if (!limits.logged_in && *number > kMaxArgumentsBeforeLogin) {
    return Fail(request, "unauthenticated multibulk length");
  }
  count = *number;
  return Status::kRequest;
}

// Reads a bulk string's header, which leaves the cursor at its bytes.
Status ReadLength(Cursor& cursor, const RequestLimits& limits, Request& request, size_t& length) {
  if (cursor.left() == 0) return Status::kIncomplete;
  const char type = *cursor.next;
  std::optional<int64_t> number;
  if (!cursor.ReadHeader(number)) {
    return cursor.left() > kMaxLineBytes ? Fail(request, "too big bulk count string")
                                         : Status::kIncomplete;
  }
  if (type != '$') return Fail(request, std::string("expected '$', got '") + type + '\'');
  length = static_cast<size_t>(number.value_or(-1));
  if (length > limits.max_bulk_bytes) return Fail(request, "invalid bulk length");
  if (!limits.logged_in && length > kMaxBulkBytesBeforeLogin) {
    return Fail(request, "unauthenticated bulk length");
  }
  return Status::kRequest;
}

// Replaces the request by a well-formed copy with these arguments.
template <typename Arguments>
void Rewrite(Request& request, const Arguments& arguments) {
  request.rewritten = resp::Encode(arguments);
  request.wire = request.rewritten;
  std::string_view rest = request.wire;
  request.args = TakeRequest(rest);
}

}  // namespace

Status RequestFramer::Next(std::string_view input, const RequestLimits& limits, Request& request) {
  if (input.empty()) return Status::kIncomplete;
  if (input[0] != '*') return NextInline(input, request);
  if (checked_bytes_ > 0) {
    // Only check the new bytes. The arguments are collected in one pass, once all have come.
    const Status status = NextArray(input, limits, request);
    if (status != Status::kRequest) return status;
  }
  return NextArray(input, limits, request);
}

Status RequestFramer::NextArray(std::string_view input, const RequestLimits& limits,
                                Request& request) {
  const bool resumed = checked_bytes_ > 0;
  Cursor cursor{input.data() + checked_bytes_, input.data() + input.size()};
  int64_t left = arguments_left_;
  if (!resumed) {
    const Status status = ReadCount(cursor, limits, request, left);
    if (status != Status::kRequest) return status;
  }
  request.args.clear();
  for (; left > 0; --left) {
    const size_t start = cursor.next - input.data();
    size_t length = 0;
    const Status status = ReadLength(cursor, limits, request, length);
    if (status == Status::kError) return status;
    if (start + length > limits.max_request_bytes) {
      return Fail(request,
                  "request of over " + std::to_string(limits.max_request_bytes) + " bytes");
    }
    if (status == Status::kIncomplete || cursor.left() < length + 2) {
      checked_bytes_ = start;
      arguments_left_ = left;
      return Status::kIncomplete;
    }
    request.args.emplace_back(cursor.next, length);
    cursor.sloppy |= !Cursor::AtLineEnd(cursor.next + length);
    cursor.next += length + 2;
  }
  checked_bytes_ = 0;
  request.input_bytes = cursor.next - input.data();
  request.wire = {input.data(), request.input_bytes};
  if (cursor.sloppy && !resumed) Rewrite(request, request.args);
  return Status::kRequest;
}

Status RequestFramer::NextInline(std::string_view input, Request& request) {
  const size_t end = input.substr(0, kMaxLineBytes + 1).find('\n', checked_bytes_);
  if (end == std::string_view::npos) {
    if (input.size() > kMaxLineBytes) return Fail(request, "too big inline request");
    checked_bytes_ = input.size();
    return Status::kIncomplete;
  }
  checked_bytes_ = 0;
  const auto words = SplitInlineRequest(input.substr(0, end));
  if (!words) return Fail(request, "unbalanced quotes in request");
  request.input_bytes = end + 1;
  Rewrite(request, *words);
  return Status::kRequest;
}

std::vector<std::string_view> TakeRequest(std::string_view& requests) {
  Request request;
  RequestFramer().Next(requests, {SIZE_MAX / 2, SIZE_MAX}, request);
  requests.remove_prefix(request.input_bytes);
  return std::move(request.args);
}

}  // namespace keyway
