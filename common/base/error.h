#pragma once

#include <stdexcept>

namespace keyway {

// A failure off the data path. The message is for the user: it names the cause, and no secret.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Wrong usage or configuration. Programs exit with status 2 on it.
class UsageError : public Error {
 public:
  using Error::Error;
};

// Stops the process if an invariant is broken. `what` states the invariant.
void Require(bool holds, const char* what);

}  // namespace keyway
