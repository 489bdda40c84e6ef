#include "tools/keywayctl/base/deployment.h"

#include <fmt/core.h>
#include <uv.h>

#include <algorithm>
#include <array>

#include "common/base/text.h"

namespace keyway {
namespace {

std::string MakeAdminName() {
  std::string user = "unknown";
  if (uv_passwd_t entry; uv_os_get_passwd(&entry) == 0) {
    user = entry.username;
    uv_os_free_passwd(&entry);
  }
  std::array<char, UV_MAXHOSTNAMESIZE> host{};
  size_t size = host.size();
  uv_os_gethostname(host.data(), &size);
  std::string name = fmt::format("{}@{}:{}", user, host.data(), uv_os_getpid());
  // A client name can hold nothing else.
  const auto is_unfit = [](char c) { return c <= ' ' || c > '~'; };
  std::ranges::replace_if(name, is_unfit, '_');
  return name;
}

}  // namespace

const ShardState& DeploymentState::ShardWith(ShardId shard) const {
  const auto found = std::ranges::find(shards, shard, &ShardState::id);
  if (found == shards.end()) throw Error(fmt::format("there is no shard with id {}", shard));
  return *found;
}

const ShardState& DeploymentState::ShardWith(ShardId shard, const Plan& plan) const {
  const auto found = std::ranges::find(plan.joining, shard, &ShardState::id);
  return found != plan.joining.end() ? *found : ShardWith(shard);
}

std::string DescribePin(const Pin& pin) {
  return pin.database ? fmt::format("database {}", *pin.database)
                      : fmt::format("prefix '{}'", Printable(pin.prefix));
}

const std::string& AdminName() {
  static const std::string name = MakeAdminName();
  return name;
}

}  // namespace keyway
