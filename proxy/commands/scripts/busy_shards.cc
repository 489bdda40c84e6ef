// SCRIPT KILL and FUNCTION KILL.

#include "proxy/commands/scripts/busy_shards.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// A server answers nobody until a script has run for busy-reply-threshold, by default this long.
constexpr Milliseconds kBusyReplyThreshold{5000};

Task<std::string> AskAfresh(const Call& call, Shard shard) {
  Access access = call.context().config->access;
  access.credentials = call.session.profile().credentials;
  access.timeout += kBusyReplyThreshold;
  try {
    const std::unique_ptr<Connection> server = co_await Connection::Open(
        call.context().loop, shard.primary, access, "keyway-script", call.session.protocol());
    const Reply reply = co_await server->SendBatch(call.wire.bytes, 1);
    co_return reply.text;
  } catch (const Error& error) {
    co_return ShardFailure(shard.name, error.what());
  }
}

Task<std::string> Kill(const Call& call) {
  const Survey survey = co_await AskEvenBusyShards(call);
  // What is most worth telling: a script that runs on, then one that was killed, then a failure.
  const auto rank = [](const ShardReply& answer) {
    if (answer.reply.starts_with("-UNKILLABLE") || answer.reply.starts_with("-BUSY")) return 0;
    if (!IsError(answer.reply)) return 1;
    return answer.reply.starts_with("-NOTBUSY") ? 3 : 2;
  };
  co_return std::ranges::min_element(survey.replies, {}, rank)->reply;
}

constexpr std::string_view kBusyNote = "Stops what is running on every shard.";

constexpr std::array kBusyShardRules = {
    Rule{"script|kill", RunErrand, Kill, InMulti::kAside, kBusyNote, /*checked_by_shard=*/true},
    Rule{"function|kill", RunErrand, Kill, InMulti::kAside, kBusyNote, /*checked_by_shard=*/true},
};

}  // namespace

Rules BusyShardRules() { return kBusyShardRules; }

Task<Survey> AskEvenBusyShards(const Call& call) {
  Survey survey{.topology = call.context().topology};
  const std::vector<Shard>& shards = survey.topology->shards;
  std::vector<Task<std::string>> answers;
  answers.reserve(shards.size());
  for (const Shard& shard : shards) answers.push_back(AskAfresh(call, shard));
  for (Task<std::string>& answer : answers) {
    std::string reply = co_await answer;
    survey.replies.push_back({shards[survey.replies.size()].id, std::move(reply)});
  }
  if (shards.empty()) survey.replies.push_back({kNoShard, NotReady(*survey.topology)});
  co_return survey;
}

}  // namespace keyway
