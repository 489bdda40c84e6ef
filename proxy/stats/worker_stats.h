#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "proxy/stats/request_stats.h"
#include "proxy/stats/sampler.h"

namespace keyway {

// What one worker has counted. Only its thread touches this; others ask it for a copy.
struct WorkerStats {
  // Entries are never removed, so the data path keeps pointers to them.
  std::map<std::string, RequestStats> by_command;  // names in the command table, and "unknown"
  std::map<std::string, RequestStats> by_shard;

  uint64_t clients = 0;
  uint64_t shared_links = 0;
  uint64_t private_links = 0;
  uint64_t waiting_clients = 0;  // for a link, a hold or a redirect

  uint64_t clients_accepted = 0;
  uint64_t clients_dropped = 0;  // closed for passing a limit
  uint64_t protocol_errors = 0;
  uint64_t link_failures = 0;
  uint64_t redirects = 0;
  uint64_t holds = 0;
  uint64_t hold_micros = 0;
  uint64_t bytes_from_clients = 0;
  uint64_t bytes_to_clients = 0;

  Sampler sampler;
};

}  // namespace keyway
