#include "tools/keywayctl/plain/admin_lock.h"

#include <fmt/format.h>

#include <map>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr Milliseconds kPollPeriod{50};
// A live admin renames its connections many times in this long.
constexpr Milliseconds kFrozenAfter{1500};
constexpr size_t kMaxShownBytes = 200;

std::string DescribeAdmin(std::string_view connection_name, const MapPtr& map) {
  connection_name.remove_prefix(kMoverNamePrefix.size());
  const std::string admin = Printable(connection_name.substr(0, connection_name.rfind(':')));
  if (!map || !map->plan) return admin + " is changing these shards";
  std::string text =
      fmt::format("{} is running '{}'", admin, Printable(map->OpenPlan().summary, kMaxShownBytes));
  if (!map->move) return text;
  const StoredMove& move = map->OpenMove();
  return fmt::format("{}, and moving slots {} from {} to {}", text,
                     Printable(FormatSlots(move.slots), kMaxShownBytes),
                     map->At(move.source).address.ToString(),
                     map->At(move.target).address.ToString());
}

}  // namespace

Task<> RequireNoOtherAdmin(Servers& servers, const MapKeeper& keeper, Address server) {
  const int64_t own = keeper.SessionOf(server).client_id;
  std::map<int64_t, std::string> first_names;
  for (Milliseconds waited{0}; waited < kFrozenAfter; waited += kPollPeriod) {
    const std::vector<Peer> peers = co_await servers.ListPeers(server);
    bool has_rival = false;
    for (const Peer& peer : peers) {
      if (peer.id >= own || !peer.is_mover()) continue;
      has_rival = true;
      if (first_names.try_emplace(peer.id, peer.name).first->second == peer.name) continue;
      throw Error(DescribeAdmin(peer.name, keeper.map()) + "; wait for it, or use --take-over");
    }
    if (!has_rival) co_return;
    co_await servers.Sleep(kPollPeriod);
  }
}

}  // namespace keyway
