#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proxy/backend/caller.h"
#include "proxy/backend/link_pool.h"

namespace keyway {

// Where a request goes. With no link and no failure, the caller must wait, and will be woken.
struct Route {
  Link* link = nullptr;
  std::string_view failure;  // an error reply, valid until the router is next used
};

// Decides, by a worker's topology, which link a request takes and when.
class Router final : private Link::Owner, private Chore {
 public:
  explicit Router(Context& context);

  Route Find(Caller& caller, Slot slot, bool writes) {
    const ShardId owner = context_.topology->slots.OwnerOf(slot);
    const std::vector<LinkSet::ToShard>& shards = caller.links->shards;
    // The version of an unsettled router matches no caller's.
    if (caller.routes_version_ == settled_version_ && !caller.cautious_ && !caller.replica_links &&
        owner < shards.size()) {
      Link* link = shards[owner].shared.get();
      if (link != nullptr && link->accepting()) return {link};
    }
    return FindCarefully(caller, slot, writes);
  }

  // Makes the caller wait for a topology that can be routed by, or for a pending pin to be decided.
  Route AwaitTopology(Caller& caller);
  // Wakes the caller at the next change, or the next tick.
  void Park(Caller& caller);
  void WakeAll() { context_.loop.Schedule(*this); }
  // Call before a caller is destroyed.
  void Forget(Caller& caller);

  // Whether commands must keep off a slot for now, or off all slots.
  bool IsHeld(Slot slot, bool writes) const;
  bool HoldsAny(bool writes) const;
  // If the hold has lasted too long to wait for, the error reply. Otherwise "".
  std::string_view HoldFailure() const;
  // Ends at the next change of a link or the topology, or at the next tick.
  Future<> Changed() { return changed_.Next(); }

  void Adopt(std::shared_ptr<const Topology> topology);
  void Tick();

  Context& context() const { return context_; }
  LinkPool& pool() { return pool_; }
  size_t parked() const { return parked_.size(); }

 private:
  Route FindCarefully(Caller& caller, Slot slot, bool writes);
  static bool MustDrain(Caller& caller, Slot slot, uint64_t version);
  Route Wait(Caller& caller);
  void OnChange(Link& link) override;
  bool Divert(Link& link, Ticket& ticket, std::string_view reply) override;
  void Run() override;

  Context& context_;
  // Grows whenever a slot's requests start taking another link.
  uint64_t version_ = 1;
  uint64_t settled_version_ = UINT64_MAX;  // version_, unless slots are held
  Milliseconds unready_since_;
  bool holding_ = false;
  uint32_t held_since_ = 0;  // Context::micros
  Milliseconds hold_deadline_{0};
  std::string failure_;
  std::vector<Caller*> parked_;
  Event changed_;
  LinkPool pool_;
};

// The error reply for a slot that no shard owns.
inline constexpr std::string_view kSlotNotServed = "-CLUSTERDOWN Hash slot not served\r\n";
// The error reply for a request that has waited in vain for AwaitTopology.
std::string NotReady(const Topology& topology);

}  // namespace keyway
