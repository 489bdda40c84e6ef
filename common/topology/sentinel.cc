#include "common/topology/sentinel.h"

#include <algorithm>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr Milliseconds kPollPeriod{200};
// How long one Sentinel's answer waits for the others'.
constexpr Milliseconds kPatience{300};
constexpr Milliseconds kWaitTick{2};
constexpr const char* kClientName = "keyway-sentinel";

Access SentinelAccess(const Config& config) {
  Access access = config.access;
  access.credentials = config.sentinel_credentials;
  return access;
}

}  // namespace

SentinelWatch::SentinelWatch(Loop& loop, Address address, const Config& config)
    : loop_(loop),
      address_(std::move(address)),
      access_(SentinelAccess(config)),
      opinions_(address_.sentinels.size()) {
  for (size_t i = 0; i < opinions_.size(); ++i) tasks_.Add(Follow(i));
}

Task<Address> SentinelWatch::Primary() {
  Milliseconds since_first_answer{0};
  while (!std::ranges::all_of(opinions_, &Opinion::heard) && since_first_answer < kPatience) {
    co_await Sleep(loop_, kWaitTick);
    if (primary() != Address()) since_first_answer += kWaitTick;
  }
  if (primary() != Address()) co_return primary();
  throw ConnectionLost("no Sentinel names the primary of " + address_.ToString() + " (" +
                       opinions_.front().failure + ")");
}

Address SentinelWatch::primary() const {
  const auto rank = [](const Opinion& opinion) {
    return std::pair(opinion.epoch, opinion.primary.port != 0);
  };
  return std::ranges::max_element(opinions_, {}, rank)->primary;
}

Task<> SentinelWatch::Follow(size_t index) {
  Opinion& opinion = opinions_[index];
  std::unique_ptr<Connection> sentinel;
  while (true) {
    try {
      if (!sentinel || !sentinel->is_open()) {
        sentinel =
            co_await Connection::Open(loop_, address_.sentinels[index], access_, kClientName);
      }
      // MASTER names the old primary until every replica has followed the new one.
      Future<Reply> state_reply = sentinel->Call("SENTINEL", "MASTER", address_.service);
      Future<Reply> place_reply =
          sentinel->Call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", address_.service);
      const Reply state = co_await state_reply;
      const Reply place = co_await place_reply;
      opinion.primary = {.host = place[0].text,
                         .port = ParseNumber<uint16_t>(place[1].text).value_or(0),
                         .tls = address_.tls};
      opinion.epoch = ParseNumber<uint64_t>(state.Field("config-epoch").text).value_or(0);
    } catch (const Error& error) {
      opinion.failure = error.what();
    }
    opinion.heard = true;
    co_await Sleep(loop_, kPollPeriod);
  }
}

Task<std::unique_ptr<Connection>> DialSentinel(Loop& loop, Address address, const Config& config) {
  const Access access = SentinelAccess(config);
  std::string failure;
  for (const Address& place : address.sentinels) {
    try {
      co_return co_await Connection::Open(loop, place, access, kClientName);
    } catch (const ConnectionLost& error) {
      failure = error.what();
    }
  }
  throw Error("no Sentinel of " + address.ToString() + " answers (" + failure + ")");
}

}  // namespace keyway
