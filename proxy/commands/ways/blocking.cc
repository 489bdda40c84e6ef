// Commands that wait for data. Each takes a private link, which is unblocked whenever the fence
// needs it to change its name; the command then goes again, to its slot's owner, with the time
// left.

#include <cmath>

#include "proxy/backend/questions.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// Where a command has its timeout, and in which unit.
struct TimeoutArgument {
  size_t position = 0;
  bool in_seconds = true;
};

TimeoutArgument FindTimeout(const Call& call) {
  if (call.command.name.starts_with("xread")) {
    return {FindStreamOption(call.args, "block") + size_t{1}, false};
  }
  return {call.command.name.ends_with("mpop") ? 1 : call.args.size() - 1};
}

// Returns nothing for no timeout, and also for a malformed one, which the server will refuse.
std::optional<Milliseconds> ReadTimeout(const std::string& text, bool in_seconds) {
  constexpr double kAsGoodAsForever = 1e15;
  const double milliseconds =
      std::ceil(std::strtod(text.c_str(), nullptr) * (in_seconds ? 1e3 : 1));
  if (!(milliseconds > 0 && milliseconds < kAsGoodAsForever)) return std::nullopt;
  return Milliseconds(static_cast<int64_t>(milliseconds));
}

// Replaces each `$` of an XREAD by the stream's last id, so that sending it again skips nothing.
// Returns an error reply, or "".
Task<std::string> ResolveLastIds(const Call& call, Slot slot, std::vector<std::string>& args) {
  std::vector<uint32_t> keys;
  FindStreamReadKeys(call.args, keys);
  for (const uint32_t key : keys) {
    std::string& id = args[key + keys.size()];
    if (id != "$") continue;
    const std::string answer =
        co_await AskOwner(call.router(), call.router().pool().Own(call.session.database()), slot,
                          resp::Encode("XREVRANGE", args[key], "+", "-", "COUNT", 1));
    if (IsError(answer)) co_return answer;
    const Reply last = Reply::Decode(answer);
    id = last.items.empty() ? "0-0" : last[0][0].text;
  }
  co_return "";
}

Task<std::string> AwaitData(const Call& call) {
  Context& context = call.context();
  const Slot slot = *call.Place().slot();
  const TimeoutArgument argument = FindTimeout(call);
  std::vector<std::string> args(call.args.begin(), call.args.end());
  const auto timeout = ReadTimeout(args[argument.position], argument.in_seconds);
  const auto start = std::chrono::steady_clock::now();
  call.session.blocked = true;

  std::string answer;
  bool sent = false;
  if (call.command.name == "xread") answer = co_await ResolveLastIds(call, slot, args);
  for (Itinerary itinerary(call.router(), slot); answer.empty(); answer.clear()) {
    const Lease link = co_await BorrowAlong(call.router(), itinerary, call.session.links, answer);
    if (!link) break;
    const Placement placement = call.Place();
    if (placement.crosses_slots()) co_return placement.CrossSlotError();
    if (placement.slot() != itinerary.slot()) {
      itinerary.Retarget(*placement.slot());
      continue;
    }
    if (context.draining || (std::exchange(sent, true) && call.session.hung_up))
      co_return resp::NilArray(call.session.protocol());
    NoteSending(call.session, *link.get(), true);
    Announce(*link.get(), itinerary.asking());
    answer = co_await call.session.BlockOn(*link.get(), resp::Encode(args));
    const bool redirected = co_await itinerary.Retry(link->shard(), answer);
    if (!redirected && (!IsNil(answer) || context.draining || call.session.hung_up)) break;
    if (!timeout) continue;
    const auto left =
        *timeout - std::chrono::ceil<Milliseconds>(std::chrono::steady_clock::now() - start);
    if (left.count() <= 0 && !redirected) break;
    const int64_t milliseconds = std::max<int64_t>(left.count(), 1);
    // Half a millisecond more, since Redis 7.0 rounds down and takes 0 to mean forever.
    args[argument.position] = argument.in_seconds
                                  ? std::to_string((static_cast<double>(milliseconds) + 0.5) / 1e3)
                                  : std::to_string(milliseconds);
  }
  co_return answer;
}

Outcome RunBlocking(const Call& call) {
  const Placement placement = call.Place();
  const bool blocks = !call.command.name.starts_with("xread") || FindTimeout(call).position > 1;
  if (!blocks || !placement.slot() || placement.crosses_slots() || placement.pending()) {
    return Forward(call);  // which will not send one that could block
  }
  return RunThisErrand(call, AwaitData);
}

constexpr std::array kBlockingRules = {
    Rule{.name = "blpop", .way = RunBlocking},
    Rule{.name = "brpop", .way = RunBlocking},
    Rule{.name = "brpoplpush", .way = RunBlocking},
    Rule{.name = "blmove", .way = RunBlocking},
    Rule{.name = "blmpop", .way = RunBlocking},
    Rule{.name = "bzpopmin", .way = RunBlocking},
    Rule{.name = "bzpopmax", .way = RunBlocking},
    Rule{.name = "bzmpop", .way = RunBlocking},
    Rule{.name = "xread", .way = RunBlocking, .find_keys = FindStreamReadKeys},
    Rule{.name = "xreadgroup", .way = RunBlocking, .find_keys = FindStreamReadKeys},
};

}  // namespace

Rules BlockingRules() { return kBlockingRules; }

}  // namespace keyway
