#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "common/resp/request_framer.h"
#include "proxy/backend/router.h"

namespace keyway {

// Who a client is on the shards.
struct User {
  std::string name() const { return credentials.user.empty() ? "default" : credentials.user; }

  Credentials credentials;
  // Whether there may be a command, key or channel that the shards deny this user.
  bool restricted = true;
  bool accepted = false;  // the shards have let it log in
  bool revoked = false;
  std::string rules;  // the last reply to ACL GETUSER
};

// Checks clients' passwords and rights against the shards, which alone know them.
class Logins {
 public:
  // `on_revoked` is called when a user in use has been deleted or disabled, or has lost its
  // password, and also when its rights have changed.
  Logins(Router& router, std::function<void()> on_revoked)
      : router_(router), on_revoked_(std::move(on_revoked)) {}

  // The user of a client that has not logged in, or null if it must.
  std::shared_ptr<const User> Anonymous();
  // Sends an AUTH with these arguments. Returns its reply, and on success sets `user`.
  Task<std::string> LogIn(Args arguments, std::shared_ptr<const User>& user);
  // The NOPERM error that the shards would give this user for this command, or "".
  Task<std::string> Denial(std::shared_ptr<const User> user, Args args);
  void Tick();

 private:
  struct Entry {
    std::shared_ptr<User> user;
    Task<> review;
    Milliseconds unused_for{0};
  };

  std::shared_ptr<User> Find(const Credentials& credentials);
  Task<> Review(User& user);
  Credentials AnonymousCredentials() const;
  bool IsOwn(const User& user) const;
  std::shared_ptr<LinkSet> LoginLinks();

  Router& router_;
  std::function<void()> on_revoked_;
  std::map<std::pair<std::string, std::string>, Entry> users_;
  Milliseconds since_review_{0};
};

}  // namespace keyway
