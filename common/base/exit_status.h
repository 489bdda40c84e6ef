#pragma once

#include <exception>

#include "common/base/error.h"

namespace keyway {

inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;

// What a program exits with after this failure.
inline int ExitStatusFor(const std::exception& failure) {
  return dynamic_cast<const UsageError*>(&failure) != nullptr ? kWrongUsage : kFailed;
}

}  // namespace keyway
