// SCAN. It runs as Keyway's own user, who may ask a server for its identity.

#include "proxy/commands/base/encoded.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/keyspace/keyspace.h"
#include "proxy/commands/keyspace/scan_cursor.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

const std::vector<ShardId>& CurrentStops(const Context& context) {
  thread_local std::shared_ptr<const Topology> topology;
  thread_local std::vector<ShardId> stops;
  if (std::exchange(topology, context.topology) != context.topology) stops = ScanStops(*topology);
  return stops;
}

// A number that stands for the process at the other end of a ready link. Each process orders its
// keys in a way of its own, even one that has restarted with the same data.
Task<uint64_t> IdentifyServer(Link& link) {
  constexpr size_t kDigits = 16;
  struct Identity {
    std::string link;
    uint64_t server = 0;
  };
  thread_local std::map<ShardId, Identity> known;
  const std::string name = link.name();
  if (known[link.shard()].link == name) co_return known[link.shard()].server;
  const std::string info = co_await link.Ask(resp::Encode("INFO", "server"));
  const std::string hash = Sha1Hex(InfoField(info, "run_id")).substr(0, kDigits);
  const uint64_t server = std::stoull(hash, nullptr, 16);
  if (!IsError(info)) known[link.shard()] = {name, server};
  co_return server;
}

// `link` is ready, and leads to the cursor's stop by the current topology.
Task<std::string> ScanAt(const Call& call, Link& link, ScanCursor& cursor, Args options) {
  const std::shared_ptr<const Topology> topology = call.context().topology;
  Task<uint64_t> identifying = IdentifyServer(link);
  const std::string reply = co_await link.Ask(resp::Encode("SCAN", cursor.position(), options));
  if (IsError(reply)) co_return reply;
  const uint64_t server = co_await identifying;
  const std::vector<std::string_view> parts = Elements(reply);
  cursor.Advance(ParseNumber<uint64_t>(Reply::Decode(parts[0]).text).value_or(0), server);
  std::vector<std::string_view> keys = Elements(parts[1]);
  std::erase_if(keys,
                [&](std::string_view key) { return !Counts(call, *topology, link.shard(), key); });
  co_return ArrayOf(keys);
}

Task<std::string> Scan(const Call& call) {
  std::optional<uint64_t> cursor = ParseNumber<uint64_t>(call.args[1]);
  if (!cursor) co_return "-ERR invalid cursor\r\n";
  const std::string keys = co_await ScanBatch(call, *cursor, call.args.subspan(2));
  if (IsError(keys)) co_return keys;
  co_return resp::ArrayHeader(2) + resp::Bulk(std::to_string(*cursor)) + keys;
}

constexpr std::array kScanRules = {
    Rule{
        "scan", RunErrand, Scan, InMulti::kAlone,
        "If slots move, or its shard restarts or fails over, a scan goes through the shards again. "
        "So it returns many keys twice then, and may last as long as a reshard. Its cursor tells "
        "by a checksum: see [cluster.md](cluster.md#scan)."},
};

}  // namespace

Rules ScanRules() { return kScanRules; }

// A held slot may have another owner by now, so holds are waited out.
Task<std::string> ScanBatch(const Call& call, uint64_t& cursor, Args options) {
  Router& router = call.router();
  const std::shared_ptr<LinkSet> links = router.pool().Own(call.session.database());
  for (;;) {
    const Topology& topology = call.topology();
    if (!topology.not_ready.empty()) co_return NotReady(topology);
    const std::vector<ShardId>& stops = CurrentStops(call.context());
    if (stops.empty()) co_return std::string(kSlotNotServed);
    ScanCursor place(cursor, topology.ownership, stops.size());
    const std::shared_ptr<Link> link =
        router.pool().Shared(*links, *topology.Find(stops[place.stop()]));
    if (router.HoldsAny(false) || !link->accepting()) {
      const std::string_view failure =
          router.HoldsAny(false) ? router.HoldFailure() : link->failure();
      if (!failure.empty()) co_return std::string(failure);
      co_await router.Changed();
      continue;
    }
    std::string keys = co_await ScanAt(call, *link, place, options);
    if (IsError(keys)) co_return keys;
    if (place.ends_pass()) co_await RefreshCluster(call.context());
    const std::optional<uint64_t> next = place.Encode(call.topology().ownership);
    if (!next) co_return "-ERR a shard's cursor is too large for Keyway; scan that shard\r\n";
    cursor = *next;
    co_return keys;
  }
}

}  // namespace keyway
