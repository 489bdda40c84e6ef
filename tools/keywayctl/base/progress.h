#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace keyway {

// Hears how a long command is getting on. It works out the rate and the time left by itself.
class Progress {
 public:
  virtual ~Progress() = default;

  // A step begins, such as "copying slots 0-99 from A to B". Each is a line of the plain output.
  virtual void Step(std::string_view what) = 0;
  // This many more keys and bytes reached their target. Cheap to call often.
  virtual void Copied(int64_t keys, int64_t bytes) = 0;
  // This many more slots have their new owner.
  virtual void Moved(int slots) = 0;
  // Clients' commands on some slots have just waited for this long.
  virtual void Held(std::chrono::microseconds duration, bool only_writes) = 0;
  // Something that the admin should know, though the command goes on.
  virtual void Warn(std::string_view what) = 0;
};

}  // namespace keyway
