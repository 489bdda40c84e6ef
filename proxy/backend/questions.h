#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proxy/backend/redirects.h"
#include "proxy/backend/router.h"

namespace keyway {

// Ways for a coroutine to talk to shards over shared links. None throws: a failure is one error
// reply. A request may be a block of several commands, whose replies then come in one string.

struct ShardReply {
  ShardId shard = 0;
  std::string reply;
};

// Asks the owner of a slot. Waits out holds and follows redirects.
Task<std::string> AskOwner(Router& router, std::shared_ptr<LinkSet> links, Slot slot,
                           std::string request, uint32_t replies = 1, bool writes = true);
// Likewise, for a request that is already on its way.
Task<std::string> AskAlong(Router& router, Itinerary& itinerary, std::shared_ptr<LinkSet> links,
                           std::string request, uint32_t replies, bool writes);

// Waits until requests for all these slots can go at once, under one epoch: AskOwner then sends
// without waiting. Returns an error reply, or "".
Task<std::string> AwaitSlots(Router& router, std::shared_ptr<LinkSet> links,
                             std::vector<Slot> slots);

// Asks one shard, whatever it owns.
Task<std::string> AskShard(Router& router, std::shared_ptr<LinkSet> links, ShardId shard,
                           std::string request, uint32_t replies = 1);
// Asks the shards in turn until one can be reached. The request must be safe to repeat.
Task<std::string> AskAnyShard(Router& router, std::shared_ptr<LinkSet> links, std::string request);

// The answers of all shards, and the topology by which they were asked.
struct Survey {
  // The first error among the replies, or "".
  std::string_view error() const;

  std::shared_ptr<const Topology> topology;
  std::vector<ShardReply> replies;
};
enum class Touches { kNoKeys, kReadsKeys, kWritesKeys };

// Asks every shard. A request that touches keys goes out to all or to none, under one epoch, when
// no hold stands in its way; if it went to none, there is one reply, which is the error.
Task<Survey> AskEveryShard(Router& router, std::shared_ptr<LinkSet> links, std::string request,
                           Touches touches, uint32_t replies = 1);

// Borrows a ready private link to a shard. If that fails, the lease is empty and `failure` is set.
Task<Lease> BorrowLink(Router& router, std::shared_ptr<LinkSet> links, Shard shard,
                       std::string& failure);
// Likewise, to where the itinerary leads. Send before the next suspension.
Task<Lease> BorrowAlong(Router& router, Itinerary& itinerary, std::shared_ptr<LinkSet> links,
                        std::string& failure);

// The last of a block's replies.
std::string_view LastReply(std::string_view replies);

}  // namespace keyway
