#include "tools/keywayctl/copy/key_sizes.h"

#include <algorithm>

#include "tools/keywayctl/copy/batch.h"

namespace keyway {
namespace {

constexpr size_t kKeysWeighedAtOnce = 10000;

}  // namespace

Task<std::vector<int64_t>> WeighKeys(Connection& server, int database,
                                     std::span<const std::string> keys) {
  std::vector<int64_t> sizes;
  sizes.reserve(keys.size());
  while (sizes.size() < keys.size()) {
    const size_t count = std::min(kKeysWeighedAtOnce, keys.size() - sizes.size());
    Batch batch(database);
    for (const std::string& key : keys.subspan(sizes.size(), count)) {
      batch.Add("MEMORY", "USAGE", key);
    }
    Replies replies = co_await batch.Try(server);
    while (!replies.empty()) {
      // Any other error is a cluster's redirect, for a key that has moved.
      const std::string_view size = replies.Next();
      if (size.starts_with("-NOPERM"))
        throw ServerError(server.address(), Reply::Decode(size).text);
      sizes.push_back(IntegerIn(size, 0));
    }
  }
  co_return sizes;
}

}  // namespace keyway
