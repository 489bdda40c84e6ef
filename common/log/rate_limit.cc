#include "common/log/rate_limit.h"

namespace keyway {

bool LogRateLimit::Allow(std::string_view message, bool is_complaint) {
  if (written_ >= kMaxLines) {
    ++overflow_;
    return false;
  }
  std::string shape(message);
  std::erase_if(shape, [](char c) { return c >= '0' && c <= '9'; });
  Kind& kind = kinds_[shape];
  const bool too_many_alike = is_complaint && kind.written >= kMaxAlike;
  if (too_many_alike || ++repeats_[std::string(message)] > kMaxRepeats) {
    ++kind.left_out;
    kind.last_left_out = message;
    return false;
  }
  ++kind.written;
  ++written_;
  return true;
}

std::vector<std::string> LogRateLimit::EndPeriod() {
  std::vector<std::string> lines;
  for (const auto& [shape, kind] : kinds_) {
    if (kind.left_out == 0) continue;
    lines.push_back("left out " + std::to_string(kind.left_out) +
                    " more like this: " + kind.last_left_out);
  }
  if (overflow_ > 0) {
    lines.push_back("left out " + std::to_string(overflow_) + " lines: the log was too busy");
  }
  *this = {};
  return lines;
}

}  // namespace keyway
