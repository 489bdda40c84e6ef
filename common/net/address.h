#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// With no password, nobody logs in. With no user, it is "default".
struct Credentials {
  std::string user;
  std::string password;

  bool operator==(const Credentials&) const = default;
};

// Where a server is. It never holds a secret, so it may be logged and stored.
struct Address {
  // Reads host:port, [v6]:port, unix:/path, redis://host[:port], rediss://host[:port], or
  // sentinel://host:port[+host:port...]/service (sentinels:// for TLS). A URL's user and password
  // go to `credentials`; without that they are refused. Throws UsageError.
  static Address Parse(std::string_view text, Credentials* credentials = nullptr);

  // Parse reads this back.
  std::string ToString() const;

  bool is_unix() const { return !path.empty(); }
  // Sentinel must be asked for the primary's address before anything can connect.
  bool is_sentinel() const { return !service.empty(); }
  bool operator==(const Address&) const = default;

  std::string host;
  uint16_t port = 0;
  std::string path;
  bool tls = false;
  std::string service;
  std::vector<Address> sentinels;
};

}  // namespace keyway
