// SUBSCRIBE, its kin, and PUBSUB. How messages reach a worker is in proxy/pubsub.

#include <set>

#include "proxy/commands/base/rules.h"
#include "proxy/commands/pubsub/publish.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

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
      std::ranges::any_of(call.args.subspan(1), IsReservedChannel)) {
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
  const Survey survey = co_await AskEveryShard(call, Touches::kNoKeys);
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
      if (!IsReservedChannel(channel.text)) channels.insert(channel.text);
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
    reply += resp::Bulk(names[i]) + resp::Integer(IsReservedChannel(names[i]) ? 0 : own + others);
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
  return {name, ChangeSubscriptions, errand, InMulti::kNow, note};
}

constexpr std::string_view kNotInMulti = "Not allowed inside MULTI.";
constexpr std::string_view kCountNote =
    "Counts this proxy's subscribers, and one for each worker of another proxy that has any.";

using enum TopicKind;
constexpr std::array kSubscribeRules = {
    Subscribing(
        "subscribe", Subscribe<kChannel>,
        "Not allowed inside MULTI. A subscriber that may have missed messages, because a "
        "link to a shard was down, is disconnected: see [failures.md](failures.md#subscribers). "
        "On a cluster, a key's `del` or `new` event is dropped if it coincides with the "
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
    Rule{"pubsub|numsub", RunErrand, CountSubscribers<kChannel>, InMulti::kAside, kCountNote},
    Rule{"pubsub|shardnumsub", RunErrand, CountSubscribers<kSharded>, InMulti::kAside, kCountNote},
    Rule{"pubsub|numpat", RunErrand, CountPatterns, InMulti::kAside,
         "Counts the patterns of this proxy's clients."},
};

}  // namespace

Rules SubscribeRules() { return kSubscribeRules; }

}  // namespace keyway
