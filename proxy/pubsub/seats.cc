#include "proxy/pubsub/seats.h"

#include "proxy/backend/redirects.h"

namespace keyway {

void Seats::Add(const std::string& channel) {
  const auto entry = seats_.try_emplace(channel).first;
  Search(entry->first, entry->second);
}

void Seats::Remove(const std::string& channel) {
  Feed* feed = feeds_.Find(seats_.at(channel).shard);
  if (feed != nullptr) feed->Unsubscribe(TopicKind::kSharded, channel);
  seats_.erase(channel);
}

Task<std::string> Seats::Confirm(const std::string& channel) {
  const Seat& seat = seats_.at(channel);
  while (seat.search.running()) co_await router_.Changed();
  co_return seat.refusal;
}

void Seats::OnLost(ShardId shard, std::string_view channel) {
  const auto entry = seats_.find(channel);
  if (entry != seats_.end() && entry->second.shard == shard) Search(entry->first, entry->second);
}

void Seats::OnLost(ShardId shard) {
  for (auto& [channel, seat] : seats_) {
    if (seat.shard == shard) Search(channel, seat);
  }
}

// A slot's new owner is told before the old one, which only then ends its subscriptions.
void Seats::Follow() {
  const std::shared_ptr<const Topology>& topology = router_.context().topology;
  if (!some_unseated_ && followed_ == topology) return;
  followed_ = topology;
  some_unseated_ = false;
  for (auto& [channel, seat] : seats_) {
    if (seat.shard != topology->slots.OwnerOf(HashSlot(channel))) Search(channel, seat);
  }
}

void Seats::Search(const std::string& channel, Seat& seat) {
  if (!seat.search.running()) seat.search = Find(channel, seat);
}

Task<> Seats::Find(const std::string& channel, Seat& seat) {
  std::string reply;
  Itinerary itinerary(router_, HashSlot(channel));
  for (bool again = true; again;) {
    const Shard* shard = co_await itinerary.Next(true);
    seat.shard = shard != nullptr ? shard->id : kNoShard;
    Feed* feed = feeds_.Find(seat.shard);
    if (feed != nullptr && !feed->link().ready()) co_await feed->Sync();
    feed = feeds_.Find(seat.shard);
    if (feed == nullptr || !feed->link().ready()) {
      reply = ShardFailure("of this slot", "it cannot be reached");
      break;
    }
    reply = co_await feed->link().Ask(resp::Encode("SSUBSCRIBE", channel));
    again = co_await itinerary.Retry(seat.shard, reply);
  }
  seat.refusal = IsError(reply) && !IsShardFailure(reply) ? reply : "";
  if (IsError(reply)) {
    seat.shard = kNoShard;
    some_unseated_ = true;
  }
  router_.WakeAll();
}

}  // namespace keyway
