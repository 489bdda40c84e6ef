#include "tools/keywayctl/base/state.h"

#include <algorithm>

namespace keyway {

void ShardState::ReadInfo(std::string_view info) {
  used_bytes = InfoNumber(info, "used_memory");
  max_bytes = InfoNumber(info, "maxmemory");
  keys = KeyCountsIn(info);
  const int64_t overhead =
      InfoNumber(info, "used_memory_startup") + InfoNumber(info, "mem_clients_normal") +
      InfoNumber(info, "mem_replication_backlog") + InfoNumber(info, "mem_cluster_links");
  data_bytes = keys.empty() ? 0 : std::max<int64_t>(0, used_bytes - overhead);
}

int64_t ShardState::TotalKeys() const {
  int64_t total = 0;
  for (const auto& [database, count] : keys) total += count;
  return total;
}

Task<std::unique_ptr<Connection>> ShardState::Connect(Loop& loop, const Access& access) const {
  if (!failure.empty()) throw Error(failure);
  return Connection::Open(loop, primary, access, "keywayctl");
}

}  // namespace keyway
