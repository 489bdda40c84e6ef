#pragma once

#include "proxy/commands/base/session.h"

namespace keyway {

// Closes the clients that have lost their user, or a channel that they are subscribed to.
class Revocations {
 public:
  Revocations(const Sessions& sessions, Logins& logins) : sessions_(sessions), logins_(logins) {}

  void OnUsersChanged();
  void Tick();

 private:
  Task<> ReviewSubscribers();

  const Sessions& sessions_;
  Logins& logins_;
  bool review_due_ = false;
  Task<> review_;
};

}  // namespace keyway
