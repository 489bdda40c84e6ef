#include "tools/keywayctl/plain/fence.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/base/text.h"
#include "common/topology/link_name.h"

namespace keyway {
namespace {

// Proxies mostly answer within a few round trips, which is less than the shortest sleep.
constexpr int kEagerPolls = 4;
constexpr int kPollsPerExtraMillisecond = 8;

std::map<std::string, int> SubscribedLinksByProxy(const std::vector<Peer>& peers) {
  std::map<std::string, int> counts;
  for (const Peer& peer : peers) {
    const auto link = LinkName::Parse(peer.name);
    if (link && peer.subscribed) ++counts[link->proxy];
  }
  return counts;
}

}  // namespace

Task<> Fence::Cover(Address primary) {
  posts_.push_back({.server = primary});
  const std::vector<Address> replicas = co_await servers_.ConnectReplicas(primary);
  for (const Address& replica : replicas) posts_.push_back({.server = replica, .is_replica = true});
}

Task<> Fence::List(Post& post, uint64_t epoch) {
  try {
    post.stale = co_await servers_.ListPeers(post.server);
  } catch (const Error&) {
    if (!post.is_replica) throw;
    post.stale.clear();
  }
  std::erase_if(post.stale, [epoch](const Peer& peer) {
    const auto link = LinkName::Parse(peer.name);
    return !link || link->epoch >= epoch;
  });
}

Task<bool> Fence::Await(uint64_t epoch, Milliseconds patience) {
  const auto deadline = servers_.Now() + patience;
  for (int polls = 0;; ++polls) {
    // A listing that began before the deadline, and a pause of this process, condemn nobody.
    const bool is_last = servers_.Now() >= deadline;
    std::vector<Task<>> listings;
    for (Post& post : posts_) {
      if (polls == 0 || !post.stale.empty()) listings.push_back(List(post, epoch));
    }
    for (Task<>& listing : listings) co_await listing;
    if (std::ranges::all_of(posts_, [](const Post& post) { return post.stale.empty(); })) {
      co_return true;
    }
    if (is_last) co_return false;
    options_.stop.ThrowIfRequested();
    if (polls < kEagerPolls) continue;
    co_await servers_.Sleep(Milliseconds(1 + polls / kPollsPerExtraMillisecond));
  }
}

Task<> Fence::Enforce(uint64_t epoch) {
  const bool fenced = co_await Await(epoch, options_.grace);
  if (fenced) co_return;
  std::set<std::string> proxies;
  for (const Post& post : posts_) {
    for (const Peer& peer : post.stale) {
      if (const auto link = LinkName::Parse(peer.name)) proxies.insert(link->proxy);
    }
    try {
      if (!post.stale.empty()) co_await servers_.Kill(post.server, post.stale);
    } catch (const ConnectionLost&) {
      if (!post.is_replica) throw;
    }
  }
  for (const std::string& proxy : proxies) {
    progress_.Warn("proxy " + Printable(proxy) + " did not follow the map within " +
                   std::to_string(options_.grace.count()) + " ms, so its links were closed");
  }
}

Task<> Fence::AwaitSubscribers(Address source, Address target) {
  constexpr Milliseconds kPollPeriod{5};
  const auto deadline = servers_.Now() + options_.grace;
  while (servers_.Now() < deadline) {
    const std::vector<Peer> on_source = co_await servers_.ListPeers(source);
    const std::vector<Peer> on_target = co_await servers_.ListPeers(target);
    std::map<std::string, int> present = SubscribedLinksByProxy(on_target);
    const auto has_joined = [&](const auto& proxy) { return present[proxy.first] >= proxy.second; };
    if (std::ranges::all_of(SubscribedLinksByProxy(on_source), has_joined)) co_return;
    options_.stop.ThrowIfRequested();
    co_await servers_.Sleep(kPollPeriod);
  }
}

Task<> ShutOutMovers(Servers& servers, MapKeeper& keeper) {
  const MapPtr map = keeper.map();
  for (const Member& member : map->shards) {
    if (!keeper.Answers(member.id)) continue;
    const int64_t own = keeper.SessionOf(member.id).client_id;
    std::vector<Peer> peers = co_await servers.ListPeers(member.address);
    std::erase_if(peers, [own](const Peer& peer) { return peer.id == own || !peer.is_mover(); });
    if (peers.empty()) continue;
    co_await keeper.Verify(member.id);  // or one of them is a later mover
    co_await servers.Kill(member.address, peers);
  }
}

}  // namespace keyway
