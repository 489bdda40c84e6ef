#include "proxy/commands/base/revocations.h"

#include <map>
#include <tuple>

namespace keyway {

void Revocations::OnUsersChanged() {
  review_due_ = true;
  std::vector<Session*> revoked;
  for (const auto& [id, session] : sessions_) {
    if (session->user && session->user->revoked) revoked.push_back(session);
  }
  for (Session* session : revoked) session->Close();
}

void Revocations::Tick() {
  if (!review_.running() && std::exchange(review_due_, false)) review_ = ReviewSubscribers();
}

// As in Redis, losing a channel ends a subscription, and losing the command does not.
Task<> Revocations::ReviewSubscribers() {
  using Claim = std::tuple<std::shared_ptr<const User>, TopicKind, std::string>;
  std::map<Claim, std::vector<uint64_t>> claims;
  for (const auto& [id, session] : sessions_) {
    if (!session->subscriptions || !session->user->restricted) continue;
    for (const auto& [topic, place] : session->subscriptions->places) {
      claims[{session->user, topic->kind, topic->name}].push_back(id);
    }
  }
  for (const auto& [claim, ids] : claims) {
    const auto& [user, kind, name] = claim;
    const std::array<std::string_view, 2> request = {WordsOf(kind).subscribe, name};
    const std::string denial = co_await logins_.Denial(user, request);
    if (denial.empty()) continue;
    if (!denial.starts_with("-NOPERM ")) {
      review_due_ = true;  // the shards could not be asked
      co_return;
    }
    if (denial.find(" channel") == denial.npos) continue;
    for (const uint64_t id : ids) {
      const auto found = sessions_.find(id);
      if (found != sessions_.end()) found->second->Close();
    }
  }
}

}  // namespace keyway
