#pragma once

#include <memory>
#include <thread>

#include "common/config/config.h"

namespace keyway {

// While this lives, spdlog's functions write to standard error, rate-limited and from a thread of
// their own: a caller never waits for a slow terminal, pipe or disk.
class Log {
 public:
  Log();
  // Writes what is queued, but gives up on a reader that does not read.
  ~Log();

  void Configure(const Config& config);

 private:
  class Sink;
  std::shared_ptr<Sink> sink_;
  std::thread writer_;
};

}  // namespace keyway
