#include "common/topology/primary.h"

#include <algorithm>
#include <numeric>

#include "common/base/text.h"
#include "common/topology/map_store.h"
#include "common/topology/provision.h"
#include "common/topology/sentinel.h"
#include "common/topology/server_info.h"

namespace keyway {
namespace {

constexpr int kScanCount = 1000;

void RequirePlainPrimary(const Connection& server) {
  const std::string name = server.address().ToString();
  const std::string& mode = server.hello().Field("mode").text;
  if (mode == "cluster") {
    throw UsageError(name + " is in cluster mode: give cluster nodes with --cluster, not --shards");
  }
  if (mode == "sentinel") {
    throw UsageError(name + " is a Sentinel: write sentinel://HOST:PORT/SERVICE");
  }
  if (server.hello().Field("role").text != "master") {
    throw Error(name + " is a replica, not a primary");
  }
}

Task<> RequireKeysFit(Connection& server, int database, MapPtr map, ShardId shard) {
  std::string cursor = "0";
  do {
    server.Call("SELECT", database);
    Future<Reply> request = server.Call("SCAN", cursor, "COUNT", kScanCount);
    server.Call("SELECT", 0);
    const Reply page = co_await request;
    for (const Reply& key : page[1].items) {
      if (map->slots.OwnerOf(HashSlot(key.text)) == shard) continue;
      throw DataMisfits(
          "several shards hold data, and an even split would hide some of it, such as '" +
              Printable(key.text) + "' on " + server.address().ToString() +
              ": run keywayctl adopt first",
          map);
    }
    cursor = page[0].text;
  } while (cursor != "0");
}

void RequireDistinct(const std::vector<Primary>& servers) {
  for (const Primary& server : servers) {
    const Primary& first = *std::ranges::find(servers, server.run_id, &Primary::run_id);
    if (&first == &server) continue;
    throw UsageError(first.address.ToString() + " and " + server.address.ToString() +
                     " are the same server");
  }
}

}  // namespace

Task<Primary> Primary::Open(Loop& loop, Address address, const Config& config, std::string name,
                            Protocol protocol) {
  const Access access = config.access;
  Address place = address;
  if (address.is_sentinel()) {
    SentinelWatch sentinels(loop, address, config);
    place = co_await sentinels.Primary();
  }
  Primary primary;
  primary.address = address;
  primary.connection = co_await Connection::Open(loop, place, access, name, protocol);
  RequireSupportedVersion(*primary.connection);
  RequirePlainPrimary(*primary.connection);
  const Reply info = co_await primary.connection->Call("INFO", "server", "memory");
  primary.run_id = InfoField(info.text, "run_id");
  co_await RestoreMaxmemory(*primary.connection, info.text);
  co_return primary;
}

Task<MapPtr> ProposeFirstMap(std::vector<Primary> servers, std::string admin) {
  RequireDistinct(servers);
  std::vector<ShardId> ids(servers.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<Address> addresses;
  std::vector<KeyCounts> databases;
  std::vector<ShardId> with_data;
  for (const ShardId id : ids) {
    addresses.push_back(servers[id].address);
    databases.push_back(co_await CountKeys(*servers[id].connection));
    if (!databases.back().empty()) with_data.push_back(id);
  }
  const SlotMap slots = SlotMap::Even(with_data.size() == 1 ? with_data : ids);
  const MapPtr map = Share(StoredMap::First(addresses, slots, admin));
  if (with_data.size() > 1) {
    for (const ShardId id : with_data) {
      for (const auto& database : databases[id]) {
        co_await RequireKeysFit(*servers[id].connection, database.first, map, id);
      }
    }
  }
  co_return map;
}

Task<> StoreFirstMap(std::vector<Primary> servers, MapPtr map) {
  // Rivals meet on this one, in whatever order and spelling they list the servers.
  const Primary& arbiter = *std::ranges::min_element(servers, {}, &Primary::run_id);
  for (const Primary& server : servers) {
    co_await CopyFunctions(*server.connection, *arbiter.connection, FunctionCopy::kMissing);
  }
  for (const Primary& server : servers) {
    co_await CopyFunctions(*arbiter.connection, *server.connection, FunctionCopy::kMissing);
  }
  co_await SwapMap(*arbiter.connection, nullptr, map);
}

}  // namespace keyway
