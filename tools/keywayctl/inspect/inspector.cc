#include "tools/keywayctl/inspect/inspector.h"

#include <cmath>
#include <map>
#include <numeric>

#include "common/topology/link_name.h"
#include "common/topology/topology.h"
#include "tools/keywayctl/copy/key_scanner.h"
#include "tools/keywayctl/copy/key_sizes.h"

namespace keyway {
namespace {

constexpr int64_t kSampleKeys = 10000;
constexpr size_t kMostExamples = 10;

// From the selected database, which holds `count` keys.
Task<std::vector<std::string>> SampleKeys(Connection& server, int64_t count) {
  std::vector<std::string> keys;
  if (count <= kSampleKeys) {
    const Reply page = co_await server.Call("SCAN", 0, "COUNT", 2 * kSampleKeys);
    for (const Reply& key : page[1].items) keys.push_back(key.text);
    co_return keys;
  }
  // A cluster node may scan slot by slot, so a page of SCAN is no fair sample.
  std::vector<Future<Reply>> draws;
  while (std::ssize(draws) < kSampleKeys) draws.push_back(server.Call("RANDOMKEY"));
  for (Future<Reply>& draw : draws) {
    Reply key = co_await draw;
    if (!key.is_nil()) keys.push_back(std::move(key.text));
  }
  co_return keys;
}

}  // namespace

void ShardAudit::AddStray(StrayKey stray) {
  ++strays;
  if (examples.size() < kMostExamples) examples.push_back(std::move(stray));
}

Load SlotLoads::Sum(const SlotSet& slots) const {
  double key_sum = 0;
  double byte_sum = 0;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    key_sum += keys[slot];
    byte_sum += bytes[slot];
  }
  return {std::llround(key_sum), std::llround(byte_sum)};
}

Task<std::vector<Peer>> Inspector::PeersOf(const ShardState& shard) {
  const std::unique_ptr<Connection> server = co_await shard.Connect(loop_, access_);
  co_return co_await ListPeers(*server);
}

Task<std::vector<ProxyState>> Inspector::Proxies() {
  std::vector<Task<std::vector<Peer>>> lists;
  for (const ShardState& shard : state_.shards) {
    if (shard.failure.empty()) lists.push_back(PeersOf(shard));
  }
  std::vector<ProxyState> proxies;
  for (auto& pending : lists) {
    const std::vector<Peer> peers = co_await pending;
    for (const Peer& peer : peers) {
      const std::optional<LinkName> link = LinkName::Parse(peer.name);
      if (!link) continue;
      auto proxy = std::ranges::lower_bound(proxies, link->proxy, {}, &ProxyState::name);
      if (proxy == proxies.end() || proxy->name != link->proxy) {
        proxy = proxies.insert(proxy, {link->proxy});
      }
      proxy->epoch = std::max(proxy->epoch, link->epoch);
      ++proxy->links;
    }
  }
  co_return proxies;
}

Task<> Inspector::Weigh(Connection& server, int database, const std::vector<std::string>& keys,
                        double factor, SlotLoads& loads) {
  const std::vector<int64_t> sizes = co_await WeighKeys(server, database, keys);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (keys[i].starts_with(kReservedPrefix)) continue;
    const Slot slot = state_.pins.SlotOf(keys[i], database);
    loads.keys[slot] += factor;
    loads.bytes[slot] += factor * static_cast<double>(sizes[i]);
  }
}

Task<SlotLoads> Inspector::Sample(const ShardState& shard) {
  const std::unique_ptr<Connection> server = co_await shard.Connect(loop_, access_);
  SlotLoads loads;
  for (const auto& [database, count] : shard.keys) {
    co_await server->Call("SELECT", database);
    const std::vector<std::string> keys = co_await SampleKeys(*server, count);
    const double factor = std::max(1.0, static_cast<double>(count) / kSampleKeys);
    co_await Weigh(*server, database, keys, factor, loads);
  }
  // A sample can miss the few big keys that take most of the memory, but their bytes are somewhere.
  const double seen = std::reduce(loads.bytes.begin(), loads.bytes.end());
  if (shard.TotalKeys() <= kSampleKeys || seen == 0) co_return loads;
  for (double& bytes : loads.bytes) bytes *= static_cast<double>(shard.data_bytes) / seen;
  co_return loads;
}

Task<SlotLoads> Inspector::Measure(const ShardState& shard) {
  const std::unique_ptr<Connection> scanning = co_await shard.Connect(loop_, access_);
  const std::unique_ptr<Connection> weighing = co_await shard.Connect(loop_, access_);
  SlotLoads loads;
  for (KeyScanner scanner(*scanning);;) {
    const std::optional<KeyBatch> batch = co_await scanner.Next();
    if (!batch) co_return loads;
    co_await Weigh(*weighing, batch->database, batch->keys, 1, loads);
  }
}

Task<ShardAudit> Inspector::Audit(const ShardState& shard) {
  const std::unique_ptr<Connection> server = co_await shard.Connect(loop_, access_);
  SlotSet allowed = state_.slots.SlotsOf(shard.id);
  if (state_.open_plan) allowed |= state_.open_plan->in_transit;
  ShardAudit audit;
  for (KeyScanner scanner(*server);;) {
    const std::optional<KeyBatch> batch = co_await scanner.Next();
    if (!batch) co_return audit;
    for (const std::string& key : batch->keys) {
      if (key.starts_with(kReservedPrefix)) continue;
      ++audit.keys;
      const Slot slot = state_.pins.SlotOf(key, batch->database);
      if (!allowed[slot]) audit.AddStray({key, batch->database, slot});
    }
  }
}

}  // namespace keyway
