#include "tools/keywayctl/plain/failover.h"

#include <set>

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

// Sentinel may choose any replica that it reaches, however far behind, even one that is cut off.
Task<size_t> CountCandidates(Connection& sentinel, std::string service) {
  const Reply replicas = co_await sentinel.Call("SENTINEL", "REPLICAS", service);
  std::set<std::string> processes;
  for (const Reply& replica : replicas.items) {
    if (replica.Field("flags").text == "slave") processes.insert(replica.Field("runid").text);
  }
  co_return processes.size();
}

// Ends once at least `count` replicas are online, and all have what was written before the call.
Task<> AwaitReplicas(Loop& loop, Connection& primary, size_t count, bool pausing) {
  std::optional<int64_t> goal;
  bool online = false;
  for (Milliseconds waited{0}; waited < kMaxCatchUpTime; waited += kFailoverPollPeriod) {
    if (pausing) co_await PauseWrites(primary);
    const Reply info = co_await primary.Call("INFO", "replication");
    const int64_t written = InfoNumber(info.text, "master_repl_offset");
    if (!goal) goal = written;
    online = OnlineReplicas(info.text, primary.address()).size() >= count;
    if (online && written - ReplicationLagBytes(info.text) >= *goal) co_return;
    co_await Sleep(loop, kFailoverPollPeriod);
  }
  throw Error("a replica of " + primary.address().ToString() +
              (online ? " lags behind" : " is cut off from it or still syncing") +
              ", so a failover could lose writes; nothing was changed");
}

// A pause holds up Sentinel's own commands too, and after a long one it would fail over by itself.
// So replicas that are far behind are found out first.
Task<> PauseUntilReplicated(Loop& loop, Connection& primary, Connection& sentinel,
                            std::string service) {
  const size_t candidates = co_await CountCandidates(sentinel, std::move(service));
  co_await AwaitReplicas(loop, primary, candidates, /*pausing=*/false);
  co_await AwaitReplicas(loop, primary, candidates, /*pausing=*/true);
}

}  // namespace

// Sentinel leaves the old primary writable for some seconds after it has promoted a replica.
Task<Address> FailOver(Loop& loop, const Config& config, Address address, Connection* primary) {
  SentinelWatch sentinels(loop, address, config);
  const Address before = co_await sentinels.Primary();
  const std::unique_ptr<Connection> sentinel = co_await DialSentinel(loop, address, config);
  std::exception_ptr refusal;
  try {
    if (primary != nullptr)
      co_await PauseUntilReplicated(loop, *primary, *sentinel, address.service);
    co_await sentinel->Call("SENTINEL", "FAILOVER", address.service);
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
