#include "tools/keywayctl/plain/failover.h"

#include "common/topology/sentinel.h"
#include "common/topology/server_info.h"

namespace keyway {
namespace {

constexpr Milliseconds kFailoverPollPeriod{20};
constexpr Milliseconds kMaxFailoverTime{60000};
// Replicas acknowledge once a second.
constexpr Milliseconds kMaxCatchUpTime{3000};
// Proxies ask Sentinel five times a second. Until they do, they read from the old primary.
constexpr Milliseconds kProxyFollowTime{400};
// The pause is renewed at each poll. If this process dies, it outlasts Sentinel's work, and ends.
constexpr Milliseconds kWritePause{5000};

Future<Reply> PauseWrites(Connection& primary) {
  return primary.Call("CLIENT", "PAUSE", kWritePause.count(), "WRITE");
}

// Sentinel may choose any replica, however far behind it is.
Task<> AwaitAllReplicas(Loop& loop, Connection& primary) {
  for (Milliseconds waited{0}; waited < kMaxCatchUpTime; waited += kFailoverPollPeriod) {
    co_await PauseWrites(primary);
    const Reply info = co_await primary.Call("INFO", "replication");
    if (ReplicationLagBytes(info.text) == 0) co_return;
    co_await Sleep(loop, kFailoverPollPeriod);
  }
  throw Error("a replica of " + primary.address().ToString() +
              " lags behind, so a failover could lose writes; nothing was changed");
}

}  // namespace

// Sentinel leaves the old primary writable for some seconds after it has promoted a replica.
Task<Address> FailOver(Loop& loop, const Config& config, Address address, Connection* primary) {
  SentinelWatch sentinels(loop, address, config);
  const Address before = co_await sentinels.Primary();
  std::exception_ptr refusal;
  try {
    if (primary != nullptr) co_await AwaitAllReplicas(loop, *primary);
    co_await RequestFailover(loop, address, config);
  } catch (const Error&) {
    refusal = std::current_exception();
  }
  if (refusal) {
    if (primary != nullptr) co_await primary->Try("CLIENT", "UNPAUSE");
    std::rethrow_exception(refusal);
  }

  for (Milliseconds waited{0}; sentinels.primary() == before; waited += kFailoverPollPeriod) {
    if (waited >= kMaxFailoverTime) {
      throw Error("Sentinel began a failover of " + address.ToString() + ", but did not finish it");
    }
    if (primary != nullptr) PauseWrites(*primary);
    co_await Sleep(loop, kFailoverPollPeriod);
  }

  const Address after = sentinels.primary();
  if (primary == nullptr) co_return after;
  co_await Sleep(loop, kProxyFollowTime);
  try {
    co_await primary->Call("REPLICAOF", after.host, after.port);
    co_await primary->Call("CLIENT", "UNPAUSE");
  } catch (const Error&) {
    // The proxies leave it before the pause ends, and Sentinel demotes it later.
  }
  co_return after;
}

}  // namespace keyway
