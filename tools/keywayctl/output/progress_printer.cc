#include "tools/keywayctl/output/progress_printer.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

namespace keyway {
namespace {

constexpr Milliseconds kBarPeriod{100};
constexpr Milliseconds kLinePeriod{2000};
constexpr size_t kBarWidth = 20;
constexpr size_t kUsualColumns = 80;
// The key count is an estimate, and clean-up follows the last slot.
constexpr double kMostBeforeTheEnd = 0.99;
constexpr std::string_view kEraseLine = "\r\x1b[K";

size_t Columns(std::FILE* terminal) {
  winsize size{};
  ioctl(fileno(terminal), TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : kUsualColumns;
}

double Ratio(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

}  // namespace

ProgressPrinter::ProgressPrinter(Loop& loop, Output& output, int slots, int64_t keys)
    : output_(output),
      terminal_(isatty(fileno(output.stream())) != 0),
      planned_slots_(slots),
      planned_keys_(keys),
      timer_(loop, [this] { Draw(); }) {
  timer_.Repeat(terminal_ ? kBarPeriod : kLinePeriod);
}

ProgressPrinter::~ProgressPrinter() { Erase(); }

void ProgressPrinter::Step(std::string_view what) {
  Erase();
  output_.Print(what);
  if (terminal_) Draw();
}

void ProgressPrinter::Copied(int64_t keys, int64_t bytes) {
  keys_ += keys;
  bytes_ += bytes;
}

void ProgressPrinter::Held(std::chrono::microseconds duration, bool only_writes) {
  Seconds& longest = only_writes ? longest_write_hold_ : longest_hold_;
  longest = std::max<Seconds>(longest, duration);
  ++holds_;
}

void ProgressPrinter::Warn(std::string_view what) {
  Erase();
  Write(stderr, fmt::format("keywayctl: warning: {}\n", what));
}

void ProgressPrinter::Conclude() {
  Erase();
  output_.Set("moved_slots", Cell::Count(slots_));
  output_.Set("copied_keys", Cell::Count(keys_));
  output_.Set("copied_bytes", Cell::Bytes(bytes_));
  output_.Set("seconds", {Elapsed().count()});
  output_.Set("holds", Cell::Count(holds_));
  output_.Set("longest_hold_ms", {longest_hold_.count() * 1000});
  output_.Set("longest_write_hold_ms", {longest_write_hold_.count() * 1000});

  std::string message = "Done: moved ";
  if (planned_slots_ > 0) message += FormatCount(slots_, "slot") + " and ";
  message += fmt::format("{} in {}.", FormatCount(keys_, "key"), FormatDuration(Elapsed()));
  if (holds_ > 0) {
    message += fmt::format(" The longest hold was {}.", FormatDuration(longest_hold_));
  }
  if (longest_write_hold_ > Seconds(0)) {
    message += fmt::format(" Some writes waited for {}.", FormatDuration(longest_write_hold_));
  }
  output_.Conclude(message);
}

double ProgressPrinter::ShareDone() const {
  const double share = std::max(Ratio(slots_, planned_slots_), Ratio(keys_, planned_keys_));
  return std::min(share, kMostBeforeTheEnd);
}

void ProgressPrinter::Draw() {
  if (planned_slots_ == 0 && planned_keys_ == 0) return;
  const double share = ShareDone();
  const auto rate = static_cast<int64_t>(static_cast<double>(keys_) / Elapsed().count());
  std::string line = fmt::format("{:2.0f}%  ", share * 100);
  if (planned_slots_ > 0) line += fmt::format("{}/{} slots  ", slots_, planned_slots_);
  line += FormatCount(rate) + " keys/s";
  if (share > 0) line += "  " + FormatDuration(Elapsed() * (1 - share) / share) + " left";
  if (!terminal_) return output_.Print(line);

  const std::string filled(static_cast<size_t>(share * kBarWidth), '#');
  line = fmt::format("[{:.<{}}] {}", filled, kBarWidth, line);
  // A line that wraps could not be erased.
  line.resize(std::min(line.size(), Columns(output_.stream()) - 1));
  Write(output_.stream(), std::string(kEraseLine) + line);
}

void ProgressPrinter::Erase() {
  if (terminal_) Write(output_.stream(), kEraseLine);
}

}  // namespace keyway
