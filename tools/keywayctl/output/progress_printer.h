#pragma once

#include <chrono>
#include <string>

#include "common/net/loop.h"
#include "tools/keywayctl/base/progress.h"
#include "tools/keywayctl/output/output.h"

namespace keyway {

// Prints each step, and how far the work is: as a bar on a terminal, else as a line now and then.
class ProgressPrinter final : public Progress {
 public:
  // `keys` is an estimate. With nothing planned, there is no bar.
  ProgressPrinter(Loop& loop, Output& output, int slots = 0, int64_t keys = 0);
  ~ProgressPrinter() override;

  void Step(std::string_view what) override;
  void Copied(int64_t keys, int64_t bytes) override;
  void Moved(int slots) override { slots_ += slots; }
  void Held(std::chrono::microseconds duration, bool only_writes) override;
  void Warn(std::string_view what) override;

  // Says what was done, and gives scripts the figures.
  void Conclude();

 private:
  using Seconds = std::chrono::duration<double>;

  Seconds Elapsed() const { return std::chrono::steady_clock::now() - start_; }
  double ShareDone() const;
  void Draw();
  void Erase();

  Output& output_;
  const bool terminal_;
  const int planned_slots_;
  const int64_t planned_keys_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int slots_ = 0;
  int64_t keys_ = 0;
  int64_t bytes_ = 0;
  int64_t holds_ = 0;
  Seconds longest_hold_{0};
  Seconds longest_write_hold_{0};
  Timer timer_;
};

}  // namespace keyway
