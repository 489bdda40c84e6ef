#include "proxy/commands/ways/every_shard.h"

namespace keyway {
namespace {

template <typename Combine>
Task<std::string> CombineIntegers(const Call& call, Combine combine) {
  const Survey survey = co_await AskEveryShard(call, Touches::kNoKeys);
  if (!survey.error().empty()) co_return std::string(survey.error());
  std::optional<int64_t> result;
  for (const ShardReply& answer : survey.replies) {
    const int64_t number = Reply::Decode(answer.reply).integer;
    result = result ? combine(*result, number) : number;
  }
  co_return resp::Integer(result.value_or(0));
}

}  // namespace

Task<Survey> AskEveryShard(const Call& call, Touches touches) {
  if (touches == Touches::kWritesKeys) call.session.written_shards.set();
  Survey survey = co_await AskEveryShard(call.router(), call.session.links,
                                         std::string(call.wire.bytes), touches);
  if (survey.replies.empty()) survey.replies.push_back({kNoShard, NotReady(call.topology())});
  co_return survey;
}

Task<std::vector<std::string>> AskHealthyShards(Router& router, std::shared_ptr<LinkSet> links,
                                                std::string request) {
  std::vector<Task<std::string>> answers;
  for (const Shard& shard : router.context().topology->shards) {
    if (shard.healthy) answers.push_back(AskShard(router, links, shard.id, request));
  }
  std::vector<std::string> replies;
  for (Task<std::string>& answer : answers) replies.push_back(co_await answer);
  if (replies.empty()) replies.emplace_back("-ERR no shard is available\r\n");
  co_return replies;
}

Task<std::string> ChangeEveryShard(const Call& call) {
  const Survey survey = co_await AskEveryShard(call, Touches::kWritesKeys);
  co_return survey.error().empty() ? survey.replies[0].reply : std::string(survey.error());
}

Task<std::string> SumOverShards(const Call& call) { return CombineIntegers(call, std::plus()); }

Task<std::string> LeastOverShards(const Call& call) {
  return CombineIntegers(call, std::ranges::min);
}

}  // namespace keyway
