// Publishing, subscribing and PUBSUB. How messages reach a worker is in proxy/pubsub.

#include "proxy/commands/connection/pubsub.h"

#include <set>

#include "proxy/backend/questions.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

bool IsOwnChannel(std::string_view channel) { return channel.starts_with(kReservedPrefix); }

// Whether a request on this link is sure to run after the client's unanswered ones. A cluster may
// put off an earlier command on a key; an earlier PUBLISH has already waited for those.
bool FollowsInOrder(const Call& call, const Link& link) {
  const Session& session = call.session;
  return session.unanswered == 0 ||
         (session.only_link == &link &&
          (!call.topology().cluster || session.last_command == &call.command));
}

// A channel's messages all take one shard, which puts them in order.
Outcome Publish(const Call& call) {
  Session& session = call.session;
  if (IsOwnChannel(call.args[1])) return call.Answer(kReservedChannel);
  const Slot slot = HashSlot(call.args[1]);
  if (call.services.hub.HasJustMoved(slot)) {
    call.router().Park(session);
    return Outcome::kWait;
  }
  const Route route = call.router().Find(session, slot, true);
  if (route.link == nullptr) return call.WaitOrFail(route);
  if (!FollowsInOrder(call, *route.link)) return Outcome::kWait;
  NoteSending(session, *route.link, false);
  route.link->Send(call.wire, {&session, session.Expect(call.command), slot});
  return Outcome::kTaken;
}

// Unlike other errands, these start while the client's earlier ones run, so that a pipelined
// SUBSCRIBE reaches the shards at once. Each takes over the one before it, and waits for it.
Outcome ChangeSubscriptions(const Call& call) {
  Session& session = call.session;
  if (session.transaction) {  // its replies would not fit the one place that it has in EXEC's
    *session.transaction = {.aborted = true};
    return call.Answer("-ERR Command not allowed inside a transaction\r\n");
  }
  if (session.unanswered > 0 && !session.subscription_change.running()) return Outcome::kWait;
  const bool joins = call.command.name.find("unsubscribe") == std::string::npos;
  if (joins && call.command.name != "psubscribe" &&
      std::ranges::any_of(call.args.subspan(1), IsOwnChannel)) {
    return session.unanswered > 0 ? Outcome::kWait : call.Answer(kReservedChannel);
  }
  session.subscription_change = StartErrand(call, call.command.rule->errand);
  return Outcome::kTaken;
}

template <TopicKind kKind>
Task<std::string> Subscribe(const Call& call) {
  return call.services.hub.Subscribe(call.session, kKind, call.args.subspan(1),
                                     std::move(call.session.subscription_change));
}

template <TopicKind kKind>
Task<std::string> Unsubscribe(const Call& call) {
  return call.services.hub.Unsubscribe(call.session, kKind, call.args.subspan(1),
                                       std::move(call.session.subscription_change));
}

// The replies of the shards that could be reached. If there is none, or a refusal, sets `error`.
Task<std::vector<Reply>> AskShards(const Call& call, std::string& error) {
  const Survey survey = co_await AskEveryShard(call.router(), call.session.links,
                                               std::string(call.wire.bytes), Touches::kNoKeys);
  std::vector<Reply> replies;
  for (const ShardReply& answer : survey.replies) {
    if (!IsError(answer.reply)) replies.push_back(Reply::Decode(answer.reply));
  }
  if (replies.empty()) error = survey.error();
  co_return replies;
}

// The shards know every proxy's channels.
Task<std::string> Channels(const Call& call) {
  std::string error;
  const std::vector<Reply> replies = co_await AskShards(call, error);
  std::set<std::string_view> channels;
  for (const Reply& reply : replies) {
    for (const Reply& channel : reply.items) {
      if (!IsOwnChannel(channel.text)) channels.insert(channel.text);
    }
  }
  co_return error.empty() ? resp::Encode(channels) : error;
}

// A shard counts each worker once, so this proxy's workers are replaced by their clients.
template <TopicKind kKind>
Task<std::string> CountSubscribers(const Call& call) {
  using Counts = std::vector<int64_t>;
  const std::vector<std::string> names(call.args.begin() + 2, call.args.end());
  const std::function<Counts(Services&)> count = [names](Services& services) {
    Counts counts;
    for (const std::string& name : names) {
      const Topic* topic = services.hub.topics().Find(kKind, name);
      counts.push_back(topic != nullptr ? std::ssize(topic->listeners) : -1);
    }
    return counts;
  };
  const std::vector<Counts> workers = co_await OnEveryWorker(call.context(), count);
  std::string error;
  const std::vector<Reply> shards = co_await AskShards(call, error);
  std::string reply = resp::ArrayHeader(2 * names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    int64_t others = 0;
    for (const Reply& shard : shards) others = std::max(others, shard.Field(names[i]).integer);
    int64_t own = 0;
    for (const Counts& counts : workers) {
      if (i >= counts.size() || counts[i] < 0) continue;
      own += counts[i];
      others = std::max<int64_t>(others - 1, 0);
    }
    reply += resp::Bulk(names[i]) + resp::Integer(IsOwnChannel(names[i]) ? 0 : own + others);
  }
  co_return error.empty() ? reply : error;
}

Task<std::string> CountPatterns(const Call& call) {
  using Names = std::set<std::string>;
  const std::function<Names(Services&)> list = [](Services& services) {
    Names names;
    for (const auto& entry : services.hub.topics().all(TopicKind::kPattern)) {
      names.emplace(entry.first);
    }
    return names;
  };
  std::vector<Names> workers = co_await OnEveryWorker(call.context(), list);
  Names all;
  for (Names& names : workers) all.merge(names);
  co_return resp::Integer(std::ssize(all));
}

constexpr Rule Subscribing(std::string_view name, Errand errand, std::string_view note) {
  return {name, ChangeSubscriptions, errand, InMulti::kNow, nullptr, note};
}

constexpr std::string_view kNotInMulti = "Not allowed inside MULTI.";
constexpr std::string_view kCountNote =
    "Counts this proxy's subscribers, and one for each worker of another proxy that has any.";

using enum TopicKind;
constexpr std::array kPubSubRules = {
    Rule{
        .name = "publish",
        .way = Publish,
        .note =
            "Counts each proxy worker that has subscribers once for each matching channel or "
            "pattern, so only 0 is exact. Order is kept on a channel, but not between channels; a "
            "PUBLISH in a script or transaction takes the shard of its keys. When a cluster moves "
            "the channel's slot, PUBLISH waits 100 ms for the cluster's bus to deliver the earlier "
            "messages; for a moment, messages sent through different proxies may change places. On "
            "a cluster, a message to a keyspace event's channel arrives once for each primary.",
        .checked_by_shard = true},
    Rule{.name = "spublish",
         .way = Publish,
         .note = "Counts as PUBLISH does.",
         .checked_by_shard = true},
    Subscribing("subscribe", Subscribe<kChannel>,
                "Not allowed inside MULTI. While the link to a shard is down, the client stays "
                "subscribed and misses what is published there. On a cluster, messages come from "
                "one node with a second standing by; some may be lost or doubled if both go within "
                "a second. There, a key's `del` or `new` event is dropped if it coincides with the "
                "key's migration. Of an atomic migration, the writes of the last round trip before "
                "the switch show as events."),
    Subscribing("psubscribe", Subscribe<kPattern>, "As SUBSCRIBE."),
    Subscribing("ssubscribe", Subscribe<kSharded>,
                "As SUBSCRIBE; the channels may be in different slots. When a cluster moves a "
                "slot, the subscription follows, and SPUBLISH through a proxy waits 100 ms for "
                "that. What reaches the new owner before the subscription does is lost."),
    Subscribing("unsubscribe", Unsubscribe<kChannel>, kNotInMulti),
    Subscribing("punsubscribe", Unsubscribe<kPattern>, kNotInMulti),
    Subscribing("sunsubscribe", Unsubscribe<kSharded>, kNotInMulti),
    Rule{"pubsub|channels", RunErrand, Channels, InMulti::kAside},
    Rule{"pubsub|shardchannels", RunErrand, Channels, InMulti::kAside},
    Rule{"pubsub|numsub", RunErrand, CountSubscribers<kChannel>, InMulti::kAside, nullptr,
         kCountNote},
    Rule{"pubsub|shardnumsub", RunErrand, CountSubscribers<kSharded>, InMulti::kAside, nullptr,
         kCountNote},
    Rule{"pubsub|numpat", RunErrand, CountPatterns, InMulti::kAside, nullptr,
         "Counts the patterns of this proxy's clients."},
};

}  // namespace

Rules PubSubRules() { return kPubSubRules; }

bool PublishesOnOwnChannel(const Call& call) {
  return call.command.name.ends_with("publish") && IsOwnChannel(call.args[1]);
}

}  // namespace keyway
