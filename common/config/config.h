#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/net/address.h"
#include "common/net/connection.h"
#include "common/net/tls.h"

namespace keyway {

enum class CrossSlot { kRefuse, kSplit };
enum class LogLevel { kDebug, kInfo, kWarning, kError };
enum class LogFormat { kText, kJson };

struct Limits {
  size_t clients = 65000;
  size_t request_bytes = size_t{1} << 30;       // one request, or one queued transaction
  size_t reply_buffer_bytes = size_t{1} << 30;  // replies that one client has not read
  size_t total_buffer_bytes = size_t{4} << 30;  // all buffers of the process
  size_t gather_bytes = size_t{64} << 20;       // keys brought to one shard for one command
  size_t private_links = 10000;                 // for WATCH and blocking commands, per process
  Milliseconds idle_timeout{0};                 // 0: never
  std::chrono::seconds tcp_keepalive{300};      // 0: off
};

// Validated settings. Immutable once loaded: a reload makes a new one.
struct Config {
  // Where clients connect. A rediss:// address speaks TLS.
  std::vector<Address> listen = {{.host = "127.0.0.1", .port = 6380}};
  // Likewise, for clients whose reads go to replicas.
  std::vector<Address> listen_readers;
  unsigned socket_permissions = 0660;  // of Unix sockets
  TlsSettings listen_tls_files;
  std::shared_ptr<const TlsContext> listen_tls;  // loaded from those files
  std::optional<Address> admin;
  std::string admin_token;
  int workers = 1;

  // Exactly one of `shards` and `cluster` is set.
  std::vector<Address> shards;
  std::vector<Address> cluster;
  std::vector<Address> spares;

  // Keyway's own login on the shards, TLS toward them, and the request timeout.
  Access access;
  TlsSettings shard_tls_files = {.verify_peer = true};  // what `access.tls` is loaded from
  Credentials sentinel_credentials;
  // If set, a client that has not logged in acts as this user.
  std::optional<Credentials> default_client;
  // Allows listening beyond loopback although clients need no password.
  bool allow_unauthenticated = false;

  CrossSlot cross_slot = CrossSlot::kRefuse;
  bool pacing = true;  // see Pacer
  Limits limits;

  // How long a stopping proxy waits for its clients' last answers.
  Milliseconds drain_timeout{10000};
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

}  // namespace keyway
