#include "proxy/commands/base/subscriber_rights.h"

#include <map>
#include <tuple>

namespace keyway {

// As in Redis, losing a channel ends a subscription, and losing the command does not.
Task<bool> CloseForbiddenSubscribers(Services& services) {
  using Claim = std::tuple<std::shared_ptr<const User>, TopicKind, std::string>;
  std::map<Claim, std::vector<uint64_t>> claims;
  for (const auto& [id, session] : services.sessions) {
    if (!session->subscriptions || !session->user->restricted) continue;
    for (const auto& [topic, place] : session->subscriptions->places) {
      claims[{session->user, topic->kind, topic->name}].push_back(id);
    }
  }
  for (const auto& [claim, ids] : claims) {
    const auto& [user, kind, name] = claim;
    const std::array<std::string_view, 2> request = {WordsOf(kind).subscribe, name};
    const std::string denial = co_await services.logins.Denial(user, request);
    if (denial.empty()) continue;
    if (!denial.starts_with("-NOPERM ")) co_return false;
    if (denial.find(" channel") == denial.npos) continue;
    for (const uint64_t id : ids) {
      const auto found = services.sessions.find(id);
      if (found != services.sessions.end()) found->second->Close();
    }
  }
  co_return true;
}

}  // namespace keyway
