#include "tools/keywayctl/base/state.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/resp/reply.h"

namespace keyway {

void ShardState::ReadInfo(std::string_view info) {
  const auto number = [info](std::string_view name) {
    return ParseNumber(InfoField(info, name)).value_or(0);
  };
  used_bytes = number("used_memory");
  max_bytes = number("maxmemory");
  keys.clear();
  for (const std::string_view line : Split(info, '\n')) {
    const size_t colon = line.find(":keys=");
    if (!line.starts_with("db") || colon == std::string_view::npos) continue;
    const auto database = ParseNumber<int>(line.substr(2, colon - 2));
    const auto count = ParseNumber(PairField(line.substr(colon + 1), "keys", ','));
    if (database && count && *count > 0) keys[*database] = *count;
  }
  const int64_t overhead = number("used_memory_startup") + number("mem_clients_normal") +
                           number("mem_replication_backlog") + number("mem_cluster_links");
  data_bytes = keys.empty() ? 0 : std::max<int64_t>(0, used_bytes - overhead);
}

int64_t ShardState::TotalKeys() const {
  int64_t total = 0;
  for (const auto& [database, count] : keys) total += count;
  return total;
}

}  // namespace keyway
