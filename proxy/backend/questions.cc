#include "proxy/backend/questions.h"

namespace keyway {
namespace {

constexpr std::string_view kShardLeft = "-ERR the shard has left the deployment; try again\r\n";

// Whether every shard's link takes requests now. If one has failed, sets `failure`.
bool AllAccept(Router& router, LinkSet& links, std::string& failure) {
  bool all = true;
  for (const Shard& shard : router.context().topology->shards) {
    const Link& link = *router.pool().Shared(links, shard);
    if (link.accepting()) continue;
    all = false;
    if (failure.empty()) failure = link.failure();
  }
  return all;
}

}  // namespace

Task<std::string> AskOwner(Router& router, std::shared_ptr<LinkSet> links, Slot slot,
                           std::string request, uint32_t replies, bool writes) {
  Itinerary itinerary(router, slot);
  co_return co_await AskAlong(router, itinerary, std::move(links), std::move(request), replies,
                              writes);
}

Task<std::string> AskAlong(Router& router, Itinerary& itinerary, std::shared_ptr<LinkSet> links,
                           std::string request, uint32_t replies, bool writes) {
  for (;;) {
    const Shard* shard = co_await itinerary.Next(writes);
    if (shard == nullptr) co_return itinerary.failure();
    const std::shared_ptr<Link> link = router.pool().Shared(*links, *shard);
    if (!link->accepting()) {
      if (!link->failure().empty()) co_return link->failure();
      co_await router.Changed();
      continue;
    }
    Announce(*link, itinerary.asking());
    std::string answer = co_await link->Ask(request, replies);
    const bool again = co_await itinerary.Retry(link->shard(), answer);
    if (!again) co_return answer;
  }
}

Task<std::string> AwaitSlots(Router& router, std::shared_ptr<LinkSet> links,
                             std::vector<Slot> slots) {
  for (;;) {
    const Topology& topology = *router.context().topology;
    bool all = true;
    for (const Slot slot : slots) {
      const Shard* shard = topology.Find(topology.slots.OwnerOf(slot));
      if (shard == nullptr) co_return std::string(kSlotNotServed);
      const Link& link = *router.pool().Shared(*links, *shard);
      const bool held = router.IsHeld(slot, true);
      const std::string_view failure = held ? router.HoldFailure() : link.failure();
      if (!failure.empty()) co_return std::string(failure);
      all &= !held && link.accepting();
    }
    if (all) co_return "";
    co_await router.Changed();
  }
}

Task<std::string> AskShard(Router& router, std::shared_ptr<LinkSet> links, ShardId shard,
                           std::string request, uint32_t replies) {
  for (;;) {
    const Shard* found = router.context().topology->Find(shard);
    if (found == nullptr) co_return std::string(kShardLeft);
    const std::shared_ptr<Link> link = router.pool().Shared(*links, *found);
    if (link->accepting()) co_return co_await link->Ask(request, replies);
    if (!link->failure().empty()) co_return link->failure();
    co_await router.Changed();
  }
}

Task<std::string> AskAnyShard(Router& router, std::shared_ptr<LinkSet> links, std::string request) {
  const std::shared_ptr<const Topology> topology = router.context().topology;
  std::string reply = NotReady(*topology);
  for (const bool healthy : {true, false}) {
    for (const Shard& shard : topology->shards) {
      if (shard.healthy != healthy) continue;
      reply = co_await AskShard(router, links, shard.id, request);
      if (!IsShardFailure(reply) && reply != kShardLeft) co_return reply;
    }
  }
  co_return reply;
}

std::string_view Survey::error() const {
  for (const ShardReply& answer : replies) {
    if (IsError(answer.reply)) return answer.reply;
  }
  return {};
}

Task<Survey> AskEveryShard(Router& router, std::shared_ptr<LinkSet> links, std::string request,
                           Touches touches, uint32_t replies) {
  Survey survey;
  while (touches != Touches::kNoKeys) {
    std::string failure;
    if (router.HoldsAny(touches == Touches::kWritesKeys)) {
      failure = router.HoldFailure();
    } else if (AllAccept(router, *links, failure)) {
      break;
    }
    if (!failure.empty()) {
      survey.topology = router.context().topology;
      survey.replies.push_back({kNoShard, failure});
      co_return survey;
    }
    co_await router.Changed();
  }
  survey.topology = router.context().topology;
  const std::vector<Shard>& shards = survey.topology->shards;
  std::vector<Task<std::string>> answers;
  answers.reserve(shards.size());
  for (const Shard& shard : shards) {
    answers.push_back(AskShard(router, links, shard.id, request, replies));
  }
  for (Task<std::string>& answer : answers) {
    std::string reply = co_await answer;
    survey.replies.push_back({shards[survey.replies.size()].id, std::move(reply)});
  }
  co_return survey;
}

Task<Lease> BorrowLink(Router& router, std::shared_ptr<LinkSet> links, Shard shard,
                       std::string& failure) {
  Lease lease = router.pool().Borrow(std::move(links), shard);
  if (!lease) {
    failure = "-ERR too many clients are blocked or watching; raise limits.private_links\r\n";
    co_return lease;
  }
  if (lease->state() == Link::State::kOpening) co_await lease->Opened();
  if (lease->ready()) co_return lease;
  failure = lease->retired() ? "" : lease->failure();
  co_return Lease();
}

Task<Lease> BorrowAlong(Router& router, Itinerary& itinerary, std::shared_ptr<LinkSet> links,
                        std::string& failure) {
  while (failure.empty()) {
    const Shard* shard = co_await itinerary.Next(true);
    if (shard == nullptr) {
      failure = itinerary.failure();
      break;
    }
    Lease lease = co_await BorrowLink(router, links, *shard, failure);
    if (lease && itinerary.IsCurrent(lease->shard(), true)) co_return lease;
  }
  co_return Lease();
}

std::string_view LastReply(std::string_view replies) {
  std::string_view last;
  while (!replies.empty()) last = TakeReply(replies);
  return last;
}

}  // namespace keyway
