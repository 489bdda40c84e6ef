#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/net/connection.h"
#include "common/topology/peers.h"
#include "tools/keywayctl/base/deployment.h"

namespace keyway {

struct Load {
  int64_t keys = 0;
  int64_t bytes = 0;
};

// What a shard holds in each slot.
struct SlotLoads {
  Load Sum(const SlotSet& slots) const;

  std::vector<double> keys = std::vector<double>(kSlotCount);
  std::vector<double> bytes = std::vector<double>(kSlotCount);
};

struct ProxyState {
  std::string name;
  uint64_t epoch = 0;  // the newest that one of its links shows
  int links = 0;
};

struct StrayKey {
  std::string key;
  int database = 0;
  Slot slot = 0;
};

// What a scan of a whole shard found.
struct ShardAudit {
  // Counts it, and keeps the first few as examples.
  void AddStray(StrayKey stray);

  int64_t keys = 0;
  int64_t strays = 0;  // keys of slots that it does not own, and that no open move explains
  std::vector<StrayKey> examples;
};

// Reads from the shards what is the same for both kinds of backend. It changes nothing.
class Inspector {
 public:
  Inspector(Loop& loop, const Access& access, const DeploymentState& state)
      : loop_(loop), access_(access), state_(state) {}

  // Those that are connected to a shard that answers.
  Task<std::vector<ProxyState>> Proxies();
  // From a sample of bounded size; exact for a small shard.
  Task<SlotLoads> Sample(const ShardState& shard);
  // From every key.
  Task<SlotLoads> Measure(const ShardState& shard);
  Task<ShardAudit> Audit(const ShardState& shard);

 private:
  Task<std::vector<Peer>> PeersOf(const ShardState& shard);
  Task<> Weigh(Connection& server, int database, const std::vector<std::string>& keys,
               double factor, SlotLoads& loads);

  Loop& loop_;
  const Access& access_;
  const DeploymentState& state_;
};

}  // namespace keyway
