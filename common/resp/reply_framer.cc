#include "common/resp/reply_framer.h"

#include <cstring>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr int64_t kMaxLength = int64_t{1} << 40;

constexpr uint64_t kMinRun = 8;

enum class Scan { kFound, kShort, kBad };

// Reads the number after a type byte, and leaves `next` after its line. "-1" counts as -1.
inline Scan ScanLength(const char*& next, const char* end, int64_t& length) {
  const char* digit = next + 1;
  const bool nil = digit < end && *digit == '-';
  if (nil) ++digit;
  length = 0;
  for (; digit < end && *digit >= '0' && *digit <= '9'; ++digit) {
    length = length * 10 + (*digit - '0');
    if (length > kMaxLength) return Scan::kBad;
  }
  if (end - digit < 2) return Scan::kShort;
  if (*digit != '\r') return Scan::kBad;
  if (nil) length = -1;
  next = digit + 2;
  return Scan::kFound;
}

// Steps over one scalar, or over an aggregate's header and adds its elements to `values_left`.
inline Scan ScanValue(const char*& next, const char* end, uint64_t& values_left) {
  const char type = *next;
  int64_t length = 0;
  if (type == '$' || type == '=' || type == '!') {
    const Scan scan = ScanLength(next, end, length);
    if (scan != Scan::kFound || length < 0) return scan;
    if (end - next < length + 2) return Scan::kShort;
    next += length + 2;
    return Scan::kFound;
  }
  switch (type) {
    case '+':
    case '-':
    case ':':
    case '_':
    case ',':
    case '#':
    case '(': {
      const void* line_feed = std::memchr(next, '\n', end - next);
      if (line_feed == nullptr) return Scan::kShort;
      next = static_cast<const char*>(line_feed) + 1;
      return Scan::kFound;
    }
    case '*':
    case '~':
    case '>':
    case '%':
    case '|': {
      const Scan scan = ScanLength(next, end, length);
      if (scan != Scan::kFound || length < 0) return scan;
      values_left += type == '%' || type == '|' ? 2 * length : length;
      if (type == '|') ++values_left;  // attributes come before the value that they describe
      return Scan::kFound;
    }
    default:
      return Scan::kBad;
  }
}

// The elements of a long array often have one length. Steps over at most `limit` bulk strings whose
// header is that of the one from `start` to `next`, and returns how many. This is quick because
// where each begins does not depend on reading the one before.
inline uint64_t SkipAlike(const char* start, const char*& next, const char* end, uint64_t limit) {
  const ptrdiff_t size = next - start;
  // Enough to compare lengths of one or two digits. Longer strings cost more to copy than to frame.
  constexpr size_t kHeaderBytes = 4;
  if (start[2] != '\r' && start[3] != '\r') return 0;
  uint64_t count = 0;
  for (; count < limit && end - next >= size && std::memcmp(next, start, kHeaderBytes) == 0;
       ++count) {
    next += size;
  }
  return count;
}

}  // namespace

size_t ReplyFramer::Measure(std::string_view input, uint32_t count) {
  const char* next = input.data() + scanned_;
  const char* const end = input.data() + input.size();
  uint64_t values_left = scanned_ == 0 ? count : values_left_;
  for (; values_left > 0; --values_left) {
    const char* const start = next;
    const Scan scan = next == end ? Scan::kShort : ScanValue(next, end, values_left);
    if (scan == Scan::kFound) {
      if (values_left > kMinRun && *start == '$')
        values_left -= SkipAlike(start, next, end, values_left - 1);
      continue;
    }
    if (scan == Scan::kBad) return kMalformed;
    scanned_ = start - input.data();
    values_left_ = values_left;
    return kIncomplete;
  }
  scanned_ = 0;
  return next - input.data();
}

std::string_view TakeReply(std::string_view& replies) {
  // Most are scalars, for which a framer takes longer to start than to finish.
  const char* next = replies.begin();
  uint64_t elements = 0;
  const bool scalar =
      !replies.empty() && ScanValue(next, replies.end(), elements) == Scan::kFound && elements == 0;
  const size_t size = scalar ? next - replies.begin() : ReplyFramer().Measure(replies);
  const std::string_view reply = replies.substr(0, size);
  replies.remove_prefix(reply.size());
  return reply;
}

int64_t TakeHeader(std::string_view& reply) {
  const size_t end = reply.find('\r');
  const int64_t size = ParseNumber(reply.substr(1, end - 1)).value_or(-1);
  reply.remove_prefix(end + 2);
  return size;
}

}  // namespace keyway
