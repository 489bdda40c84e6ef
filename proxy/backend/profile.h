#pragma once

#include <tuple>

#include "common/net/address.h"
#include "common/resp/encode.h"

namespace keyway {

// The state of a server connection. Clients with the same profile can share links.
struct Profile {
  enum class Purpose : uint8_t {
    kData,
    kReplicaReads,
    kUnblocking,  // waits out write pauses, so it carries nothing else
    kLogins,      // tries clients' passwords, so its user keeps changing
  };

  Credentials credentials;
  Protocol protocol = Protocol::kResp2;
  int database = 0;
  Purpose purpose = Purpose::kData;

  bool operator==(const Profile&) const = default;
  bool operator<(const Profile& other) const { return Fields() < other.Fields(); }

 private:
  using Tuple = std::tuple<Protocol, int, Purpose, std::string_view, std::string_view>;
  Tuple Fields() const {
    return {protocol, database, purpose, credentials.user, credentials.password};
  }
};

}  // namespace keyway
