#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/net/handle.h"
#include "common/net/loop.h"

namespace keyway {

// Sends lines such as "READY=1" to systemd, if it started this process.
void NotifyServiceManager(std::string_view state);

// Starts the program anew with --takeover. As a child, it stays within the same service.
class Upgrader {
 public:
  // `command` is how this process was started.
  Upgrader(Loop& loop, std::vector<std::string> command);

  void Start();

 private:
  Loop& loop_;
  std::vector<std::string> command_;
  Handle<uv_process_t> child_;
};

}  // namespace keyway
