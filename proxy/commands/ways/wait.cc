// WAIT and WAITAOF. They cover the writes of their own connection, but the client's went over
// shared links, which must not block. So a private link makes a write of its own, which the server
// orders after the client's, and waits for that.

#include "proxy/backend/questions.h"
#include "proxy/commands/base/encoded.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

using Clock = std::chrono::steady_clock;
using Counts = std::vector<int64_t>;

Counts ReadCounts(const Reply& reply) {
  if (reply.items.empty()) return {reply.integer};
  return {reply[0].integer, reply[1].integer};
}

bool AreEnough(const Counts& counts, Args args) {
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] < ParseNumber(args[i + 1]).value_or(0)) return false;
  }
  return true;
}

MultiBlock MarkerWrite(Slot slot) {
  const std::string key = std::string(kReservedPrefix) + "__:wait" + TagFor(slot);
  MultiBlock block;
  block.Add(resp::Encode("SET", key, ""));
  block.Add(resp::Encode("DEL", key));
  return block;
}

// Waits on the owner of a slot. The fence may cut the wait short, and then it goes on.
Task<std::string> WaitAt(const Call& call, Slot slot, Clock::time_point start) {
  const MultiBlock write = MarkerWrite(slot);
  Router& router = call.router();
  std::vector<std::string> args(call.args.begin(), call.args.end());
  const Milliseconds timeout(ParseRedisInteger(args.back()).value_or(0));
  std::string answer;
  for (Itinerary itinerary(router, slot);; answer.clear()) {
    const Lease link = co_await BorrowAlong(router, itinerary, router.pool().Own(), answer);
    if (!link) co_return answer;
    Announce(*link.get(), itinerary.asking());
    Future<std::string> marked = link->Ask(write.bytes(), write.replies());
    answer = co_await call.session.BlockOn(*link.get(), resp::Encode(args));
    std::string marker = co_await marked;
    const bool redirected = co_await itinerary.Retry(link->shard(), marker);
    if (redirected) continue;
    if (IsError(answer)) co_return answer;
    if (IsError(LastReply(marker))) co_return std::string(LastReply(marker));
    if (AreEnough(ReadCounts(Reply::Decode(answer)), call.args)) co_return answer;
    const auto left = timeout - std::chrono::ceil<Milliseconds>(Clock::now() - start);
    if (call.context().draining || (timeout.count() > 0 && left.count() <= 0)) co_return answer;
    if (timeout.count() > 0) args.back() = std::to_string(left.count());
  }
}

// One slot of each shard that the client has written to, or of every shard if there is none.
std::vector<Slot> SlotsToWaitAt(const Topology& topology, const ShardSet& written_shards) {
  std::vector<Slot> all;
  std::vector<Slot> written;
  ShardSet seen;
  seen[kNoShard] = true;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    const ShardId shard = topology.slots.OwnerOf(slot);
    if (seen[shard]) continue;
    seen[shard] = true;
    all.push_back(slot);
    if (written_shards[shard]) written.push_back(slot);
  }
  return written.empty() ? all : written;
}

Task<std::string> Wait(const Call& call) {
  call.session.blocked = true;
  std::vector<Task<std::string>> waits;
  for (const Slot slot : SlotsToWaitAt(call.topology(), call.session.written_shards)) {
    waits.push_back(WaitAt(call, slot, Clock::now()));
  }
  Counts least;
  for (Task<std::string>& wait : waits) {
    const std::string answer = co_await wait;
    if (IsError(answer)) co_return answer;
    const Counts counts = ReadCounts(Reply::Decode(answer));
    least.resize(counts.size(), INT64_MAX);
    for (size_t i = 0; i < counts.size(); ++i) least[i] = std::min(least[i], counts[i]);
  }
  if (least.empty()) co_return std::string(kSlotNotServed);
  if (least.size() == 1) co_return resp::Integer(least[0]);
  co_return resp::ArrayHeader(2) + resp::Integer(least[0]) + resp::Integer(least[1]);
}

constexpr std::string_view kNote =
    "Answers with the least count among the shards that the client has written to.";

constexpr std::array kWaitRules = {
    Rule{.name = "wait", .way = RunErrand, .errand = Wait, .note = kNote},
    Rule{.name = "waitaof", .way = RunErrand, .errand = Wait, .note = kNote},
};

}  // namespace

Rules WaitRules() { return kWaitRules; }

}  // namespace keyway
