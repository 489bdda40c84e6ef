#include "common/topology/stored_map.h"

#include <algorithm>
#include <ctime>
#include <tuple>

#include "common/base/error.h"
#include "common/base/text.h"

namespace keyway {
namespace {

constexpr size_t kIdBytes = 8;
constexpr size_t kMaxChangeBytes = 500;

}  // namespace

StoredMap StoredMap::First(const std::vector<Address>& shards, const SlotMap& slots,
                           std::string_view admin) {
  if (shards.size() > kMaxShards) {
    throw UsageError("there can be at most " + std::to_string(kMaxShards) + " shards");
  }
  StoredMap map{
      .deployment = RandomHex(kIdBytes), .epoch = 1, .stamp = RandomHex(kIdBytes), .slots = slots};
  for (const Address& address : shards) {
    map.shards.push_back({.id = static_cast<ShardId>(map.shards.size()), .address = address});
  }
  map.Record(admin, "made the first map");
  return map;
}

StoredMap StoredMap::Next(uint64_t epochs) const {
  StoredMap next = *this;
  next.epoch += epochs;
  next.stamp = RandomHex(kIdBytes);
  if (next.move) {
    next.move->held.reset();
    next.move->holds_only_writes = false;
    next.move->flipped.reset();
  }
  return next;
}

void StoredMap::Record(std::string_view admin, std::string_view what) {
  if (history.size() >= kMaxHistory) history.erase(history.begin());
  history.push_back({epoch, std::time(nullptr), std::string(admin),
                     std::string(what.substr(0, kMaxChangeBytes))});
}

void StoredMap::Give(const SlotSet& given, ShardId owner) {
  slots.Assign(given, owner);
  std::ranges::find(shards, owner, &Member::id)->gained_at = ++ownership;
}

void StoredMap::ClosePlan() {
  if (!OpenPlan().lifts_pin) std::erase_if(pins.list, [](const Pin& pin) { return pin.pending; });
  for (Pin& pin : pins.list) pin.pending = false;
  plan.reset();
  move.reset();
}

const Member* StoredMap::Find(ShardId id) const {
  const auto found = std::ranges::find(shards, id, &Member::id);
  return found == shards.end() ? nullptr : &*found;
}

const Member* StoredMap::Find(const Address& address) const {
  const auto found = std::ranges::find(shards, address, &Member::address);
  return found == shards.end() ? nullptr : &*found;
}

const Member& StoredMap::At(ShardId id) const {
  const Member* member = Find(id);
  if (member == nullptr) throw Error("the map has no shard " + std::to_string(id));
  return *member;
}

bool IsNewer(const MapPtr& map, const MapPtr& than) {
  if (!map || !than) return map != nullptr;
  return std::tie(map->epoch, map->stamp) > std::tie(than->epoch, than->stamp);
}

}  // namespace keyway
