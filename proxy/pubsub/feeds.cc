#include "proxy/pubsub/feeds.h"

namespace keyway {

void Feeds::Add(const Topic& topic) {
  for (const auto& [shard, feed] : feeds_) feed->Subscribe(topic.kind, topic.name);
}

void Feeds::Remove(const Topic& topic) {
  for (const auto& [shard, feed] : feeds_) feed->Unsubscribe(topic.kind, topic.name);
}

void Feeds::SubscribeAll(Feed& feed, TopicKind kind) const {
  for (const auto& [name, topic] : topics_.all(kind)) feed.Subscribe(kind, name);
}

Task<> Feeds::Sync() {
  std::vector<Future<>> syncs;
  syncs.reserve(feeds_.size());
  for (const auto& [shard, feed] : feeds_) syncs.push_back(feed->Sync());
  for (Future<>& sync : syncs) co_await sync;
}

Task<std::string> Feeds::Confirm(const Topic& topic) {
  for (const auto& [shard, feed] : feeds_) {
    const std::string_view refusal = feed->Refusal(topic.kind, topic.name);
    if (!refusal.empty()) co_return std::string(refusal);
  }
  co_return "";
}

Feed* Feeds::Find(ShardId shard) const {
  const auto found = feeds_.find(shard);
  return found == feeds_.end() ? nullptr : found->second.get();
}

bool Feeds::IsHome(ShardId shard, const Topic& topic) const {
  return topic.kind == TopicKind::kPattern || topic.may_bring_key_events() ||
         context_.topology->slots.OwnerOf(HashSlot(topic.name)) == shard;
}

void Feeds::OnChange() {
  ShardSet gaps;
  for (const Shard& shard : followed_->shards) {
    gaps[shard.id] = OwnsSlots(shard.id) && !IsOpen(shard.id);
  }
  const ShardSet changed = std::exchange(gaps_, gaps) ^ gaps;
  if (changed.none()) return;
  for (ShardId shard = 0; shard < kMaxShards; ++shard) {
    if (!changed[shard]) continue;
    topics_.Interrupt([&](const Topic& topic) {
      return MayAloneBring(shard, topic) && (!gaps[shard] || IsHome(shard, topic));
    });
  }
}

void Feeds::Follow() {
  if (std::exchange(followed_, context_.topology) != context_.topology) {
    owners_.reset();
    for (Slot slot = 0; slot < kSlotCount; ++slot) owners_[followed_->slots.OwnerOf(slot)] = true;
  }
  ReplaceFeeds();
  OnChange();
}

void Feeds::ReplaceFeeds() {
  const Topology& topology = *context_.topology;
  for (auto next = feeds_.begin(); next != feeds_.end();) {
    const auto entry = next++;
    const Shard* shard = topology.Find(entry->first);
    if (shard != nullptr ? entry->second->Serves(*shard) : StillNeeds(entry->first)) continue;
    Feed& old = *draining_.emplace_back(std::move(entry->second));
    feeds_.erase(entry);
    // A replaced primary may go on as a replica, and would then repeat its successor's messages.
    if (shard != nullptr) old.link().Close("its server has changed");
    old.Drain();
  }
  for (const Shard& shard : topology.shards) {
    if (feeds_.contains(shard.id)) continue;
    feeds_[shard.id] = std::make_unique<Feed>(context_, static_cast<Feed::Owner&>(*this), shard);
  }
}

void Feeds::Tick() {
  Follow();
  for (const auto& [shard, feed] : feeds_) feed->Tick();
  for (const std::unique_ptr<Feed>& feed : draining_) feed->Tick();
  draining_.remove_if(
      [](const auto& feed) { return feed->link().state() == Link::State::kClosed; });
}

bool IsReserved(const Message& message, const std::optional<KeyEvent>& event) {
  return (event ? event->key : message.channel).starts_with(kReservedPrefix);
}

}  // namespace keyway
