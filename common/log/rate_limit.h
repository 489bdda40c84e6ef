#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// Decides which lines of one period of a log are written, so that a fault that repeats cannot bury
// the others or fill the disk.
class LogRateLimit {
 public:
  static constexpr size_t kMaxRepeats = 5;  // of the very same line
  static constexpr size_t kMaxAlike = 20;   // of complaints that differ only in their numbers
  static constexpr size_t kMaxLines = 2000;

  // A line that is no complaint reports an event, such as a new map, and its numbers matter.
  bool Allow(std::string_view message, bool is_complaint);
  // Starts the next period. Returns lines that say what this one left out.
  std::vector<std::string> EndPeriod();

 private:
  struct Kind {
    size_t written = 0;
    size_t left_out = 0;
    std::string last_left_out;
  };

  std::map<std::string, size_t> repeats_;
  std::map<std::string, Kind> kinds_;  // by the message without its numbers
  size_t written_ = 0;
  size_t overflow_ = 0;
};

}  // namespace keyway
