#include "proxy/commands/every_shard.h"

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
  if (touches == Touches::kWritesKeys) call.session.written_shards = UINT64_MAX;
  Survey survey = co_await AskEveryShard(call.router(), call.session.links,
                                         std::string(call.wire.bytes), touches);
  if (survey.replies.empty()) survey.replies.push_back({kNoShard, NotReady(call.topology())});
  co_return survey;
}

Task<std::string> ChangeEveryShard(const Call& call) {
  const Survey survey = co_await AskEveryShard(call, Touches::kWritesKeys);
  co_return survey.error().empty() ? survey.replies[0].reply : std::string(survey.error());
}

Task<std::string> SumOverShards(const Call& call) { return CombineIntegers(call, std::plus()); }

Task<std::string> LeastOverShards(const Call& call) {
  return CombineIntegers(call, std::ranges::min);
}

std::vector<std::string_view> Elements(std::string_view reply) {
  std::vector<std::string_view> elements;
  TakeHeader(reply);
  while (!reply.empty()) elements.push_back(TakeReply(reply));
  return elements;
}

std::string ArrayOf(const std::vector<std::string_view>& elements) {
  std::string array = resp::ArrayHeader(elements.size());
  for (const std::string_view element : elements) array += element;
  return array;
}

}  // namespace keyway
