// Messages from a cluster. Published ones come from every node, keyspace events from the node that
// has the key, and those of a sharded channel from the owner of its slot.
//
// All nodes are subscribed to, although one would do for published messages: PUBLISH counts only
// its own node's subscribers, and must not say that there are none.

#include "proxy/pubsub/bus.h"
#include "proxy/pubsub/migration_filter.h"
#include "proxy/pubsub/seats.h"

namespace keyway {
namespace {

// Longer than a message takes from the first node that gets it to the last.
constexpr Milliseconds kRoundPeriod{250};

class ClusterFeeds final : public Feeds {
 public:
  ClusterFeeds(Router& router, Topics& topics)
      : Feeds(router.context(), topics),
        bus_([this](std::string_view wire) { topics_.Deliver(Message(wire)); }),
        migrations_(context_, *this, topics),
        seats_(router, *this) {}

  void Add(const Topic& topic) override {
    if (topic.kind == TopicKind::kSharded) return seats_.Add(topic.name);
    if (topic.may_bring_key_events() && event_topics_++ == 0) {
      Feeds::Add(migration_topic_);
    }
    Feeds::Add(topic);
  }

  void Remove(const Topic& topic) override {
    if (topic.kind == TopicKind::kSharded) return seats_.Remove(topic.name);
    if (topic.name != migration_topic_.name) Feeds::Remove(topic);
    if (topic.may_bring_key_events() && --event_topics_ == 0) {
      Feeds::Remove(migration_topic_);
    }
  }

  Task<std::string> Confirm(const Topic& topic) override {
    return topic.kind == TopicKind::kSharded ? seats_.Confirm(topic.name) : Feeds::Confirm(topic);
  }

  void Follow() override {
    Feeds::Follow();
    seats_.Follow();
  }

  void Tick() override {
    Feeds::Tick();
    migrations_.Tick();
    if (!round_.running() && !(bus_.is_idle() && bus_.is_warm())) round_ = RunRound();
  }

 private:
  bool StillNeeds(ShardId shard) const override { return shard == bus_.lead(); }

  // The bus brings all the rest.
  bool MayAloneBring(ShardId shard, const Topic& topic) const override {
    return topic.kind == TopicKind::kSharded ? IsHome(shard, topic) : topic.may_bring_key_events();
  }

  // A node without slots is about to be forgotten, and then falls silent without a sign.
  bool IsFit(ShardId id) const {
    const Shard* shard = context_.topology->Find(id);
    return IsOpen(id) && shard != nullptr && shard->healthy && OwnsSlots(id);
  }

  void ChooseNodes() {
    if (!IsOpen(bus_.lead()) || (!IsFit(bus_.lead()) && bus_.is_warm())) HandOver();
    if (bus_.lead() == kNoShard) {
      ChooseStandby();
      HandOver();
    }
    if (!IsFit(bus_.standby())) ChooseStandby();
  }

  void HandOver() {
    if (!bus_.is_warm() && bus_.lead() != bus_.standby()) {
      topics_.Interrupt([](const Topic& topic) { return topic.kind != TopicKind::kSharded; });
    }
    bus_.HandOver();
  }

  // Takes one that is merely open only if there is no lead.
  void ChooseStandby() {
    ShardId chosen = kNoShard;
    for (const auto& [shard, feed] : feeds_) {
      if (shard == bus_.lead() || IsFit(chosen)) continue;
      if (IsFit(shard) || (bus_.lead() == kNoShard && IsOpen(shard))) chosen = shard;
    }
    bus_.SetStandby(chosen);
  }

  // This also finds out soon if the lead is frozen.
  Task<> RunRound() {
    const ShardId lead = bus_.lead();
    const ShardId standby = bus_.standby();
    co_await Sleep(context_.loop, kRoundPeriod);
    for (const ShardId shard : {lead, standby}) {
      if (Feed* feed = Find(shard)) co_await feed->Sync();
    }
    if (lead != bus_.lead() || standby != bus_.standby() || !IsOpen(lead)) co_return;
    bus_.EndRound();
  }

  void OnOpen(Feed& feed) override {
    if (event_topics_ > 0) feed.Subscribe(migration_topic_.kind, migration_topic_.name);
    SubscribeAll(feed, TopicKind::kChannel);
    SubscribeAll(feed, TopicKind::kPattern);
    seats_.OnLost(feed.shard());
  }

  void OnChange() override {
    Feeds::OnChange();
    ChooseNodes();
  }

  void OnMessage(Feed& feed, const Message& message) override {
    if (!message.is_published()) return seats_.OnLost(feed.shard(), message.topic);
    const std::optional<KeyEvent> event = KeyEvent::Of(message);
    if (IsReserved(message, event)) return;
    if (event) return migrations_.OnEvent(feed.shard(), message, *event);
    if (message.kind == TopicKind::kSharded) return topics_.Deliver(message);
    bus_.OnMessage(feed.shard(), message.wire.bytes);
    if (bus_.bytes() <= kMaxHeldBackBytes) return;
    if (feed.shard() == bus_.standby()) HandOver();  // it is the lead that has fallen behind
    ChooseStandby();
  }

  const Topic migration_topic_{TopicKind::kPattern, std::string(MigrationFilter::kPattern)};
  size_t event_topics_ = 0;  // those that may bring keyspace events
  Bus bus_;
  MigrationFilter migrations_;
  Seats seats_;
  Task<> round_;
};

}  // namespace

std::unique_ptr<Feeds> MakeClusterFeeds(Router& router, Topics& topics) {
  return std::make_unique<ClusterFeeds>(router, topics);
}

}  // namespace keyway
