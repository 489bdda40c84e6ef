#pragma once

#include <deque>
#include <memory>
#include <string>

#include "common/async/task.h"
#include "common/slots/slot_set.h"
#include "proxy/backend/link_set.h"
#include "proxy/backend/ticket.h"

namespace keyway {

// A client, as the backend sees it: what it takes to keep the client's commands in order.
//
// A request that cannot go now is not queued. It stays in the client's input, the client stops
// there, and it tries again when it is woken. That one rule serves links that are opening or backed
// up, holds and redirects, and it bounds what they can cost.
class Caller : public Receiver {
 public:
  // Asks for the waiting request to be tried again, soon. The caller also does so by itself
  // whenever its last unanswered request is answered.
  virtual void Wake() = 0;
  // The request's slot has left `old_owner`. It is sent again once this has ended.
  virtual Task<> BeforeFollowing(const Ticket& ticket, ShardId old_owner) = 0;
  Caller* caller() final { return this; }

  // A cluster may put off a request with several keys and yet run a later one. This makes later
  // requests for the slot wait until all is answered.
  void GuardSlot(Slot slot) {
    if (!guarded_) guarded_ = std::make_unique<SlotSet>();
    guarded_->set(slot);
    cautious_ = true;
  }

  std::shared_ptr<LinkSet> links;
  std::shared_ptr<LinkSet> replica_links;  // set if its reads may go to replicas
  uint32_t unanswered = 0;

 protected:
  ~Caller() = default;

 private:
  friend class Router;
  friend class Redirects;

  // A request that a server did not run.
  struct Detour {
    Ticket ticket;
    ShardId shard = 0;
    std::string refusal;
    bool overtaken = false;  // a later request for its slot has run, so it must not
  };
  // They are sent again one at a time, so that no second redirect can reorder them.
  struct Detours {
    std::deque<Detour> queue;
    Task<> task;
  };

  uint64_t routes_version_ = 0;  // what its unanswered requests were routed by
  bool cautious_ = false;        // whether it may have guarded slots or detours
  bool parked_ = false;
  std::unique_ptr<SlotSet> guarded_;
  std::unique_ptr<Detours> detours_;
};

}  // namespace keyway
