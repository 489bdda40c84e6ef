#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proxy/backend/router.h"

namespace keyway {

// A cluster node's answer that it did not run a request, which may therefore be sent again.
struct Redirect {
  enum class Kind { kMoved, kAsk, kLater };

  // Finds one among the replies to a request for `slot`.
  static std::optional<Redirect> Find(std::string_view replies, Slot slot);

  Kind kind = Kind::kLater;
  std::string host;  // empty: the host that answered
  uint16_t port = 0;
};

// Call just before sending a request. With `asking`, it lets the request into a slot that the
// link's node is still importing.
void Announce(Link& link, bool asking);

// Where a request goes next, on its way through a cluster's redirects.
class Itinerary {
 public:
  Itinerary(Router& router, Slot slot) : router_(router), slot_(slot) {}

  // Waits out any hold, and returns the shard to try: null if there is none, with failure() set.
  // Send before the next suspension, or ask again.
  Task<const Shard*> Next(bool writes);
  // Whether Next would still return this shard at once.
  bool IsCurrent(ShardId shard, bool writes) const;

  // Takes the answer of `shard`. Returns whether the request must go again. If not, `replies` is
  // for the client: the request's own, or an error.
  Task<bool> Retry(ShardId shard, std::string& replies);

  // Whether the request must be announced to the shard.
  bool asking() const { return asking_; }
  const std::string& failure() const { return failure_; }
  // For when a pin has given the request's keys another slot.
  void Retarget(Slot slot) { slot_ = slot; }
  Slot slot() const { return slot_; }
  // Counts time that the request has already spent against its timeout.
  void Backdate(Milliseconds spent) { deadline_ = Deadline() - spent; }

 private:
  ShardId Destination() const;
  Milliseconds Deadline() const;

  Router& router_;
  Slot slot_;
  ShardId hint_ = kNoShard;
  bool asking_ = false;
  int hops_ = 0;
  std::optional<Milliseconds> deadline_;
  std::string failure_;
};

// Sends again, in order, a client's requests that a server did not run.
class Redirects {
 public:
  explicit Redirects(Router& router) : router_(router) {}

  // Takes over the ticket if its reply is such a refusal.
  bool Divert(const Link& link, Ticket& ticket, std::string_view reply);

 private:
  static void NoteRun(Caller& caller, ShardId shard, Slot slot);
  static Task<> RunDetours(Router& router, Caller& caller);

  Router& router_;
};

}  // namespace keyway
