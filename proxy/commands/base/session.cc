#include "proxy/commands/base/session.h"

#include "proxy/commands/base/services.h"

namespace keyway {

WatchedKeys::~WatchedKeys() {
  if (link && link->ready() && !cleared) link->Send({resp::Encode("UNWATCH")}, {});
}

Task<> Session::BeforeFollowing(const Ticket& ticket, ShardId old_owner) {
  return Services::OfThisThread()->hub.AwaitSubscribers(ticket, old_owner);
}

Task<std::string> Session::BlockOn(Link& link, std::string request) {
  // The errand may be destroyed while it waits.
  const auto unlist = [this](Link* listed) { std::erase(blocked_links, listed); };
  const std::unique_ptr<Link, decltype(unlist)> listing(blocked_links.emplace_back(&link), unlist);
  Future<std::string> pending = link.AskAndBlock(request);
  if (hung_up) link.Abandon();
  std::string answer = co_await pending;
  if (hung_up && IsShardFailure(answer)) Close();
  co_return answer;
}

}  // namespace keyway
