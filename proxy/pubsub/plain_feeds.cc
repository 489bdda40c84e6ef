// Messages from plain shards. Each message comes from one shard only. What takes care is a move:
// a channel's messages change from one feed to another, and the mover causes keyspace events.

#include <deque>

#include "common/topology/map_store.h"
#include "proxy/pubsub/feeds.h"

namespace keyway {
namespace {

// The map that a shard had at the point that its feed has been read to. A script can forge it, so
// it decides nothing but which keyspace events to pass on.
class MapInStream {
 public:
  void Set(std::string_view text) { unparsed_ = text; }

  // Whether the key is a copy that a move is yet to hand over, or has left behind.
  bool IsCopy(const KeyEvent& event, ShardId shard) {
    if (!unparsed_.empty()) Parse();
    if (!map_ || !map_->move) return false;
    const Slot slot = map_->pins.SlotOf(event.key, event.database);
    return map_->move->slots[slot] && map_->slots.OwnerOf(slot) != shard;
  }

 private:
  void Parse() {
    try {
      map_ = Share(StoredMap::Parse(std::exchange(unparsed_, {})));
    } catch (const Error&) {
      map_ = nullptr;
    }
  }

  std::string unparsed_;
  MapPtr map_;
};

class PlainFeeds final : public Feeds {
 public:
  PlainFeeds(Context& context, Topics& topics) : Feeds(context, topics) {}

  void Follow() override {
    Feeds::Follow();
    const std::optional<Move>& move = context_.topology->move;
    if (IsHolding() && !handover_.running()) handover_ = HandOver(move->source, move->target);
    changed_.Notify();
    Rename();
  }

 private:
  struct Stream {
    MapInStream map;
    bool subscribed = false;
    Task<> opening;
  };

  bool IsHolding() const { return context_.topology->move && context_.topology->move->held.any(); }

  // The mover's fence waits for the links' names. Keeping them back keeps it from flipping before
  // the target's messages would arrive, and be put in order.
  void Rename() {
    if (const std::optional<Move>& move = context_.topology->move) {
      Feed* target = Find(move->target);
      const bool unready = target != nullptr && target->link().failure().empty() &&
                           !(target->link().ready() && streams_[move->target].subscribed);
      const bool elsewhere = source_ != move->source || target_ != move->target;
      if (unready || (target_ != kNoShard && elsewhere)) return;
    }
    for (const auto& [shard, feed] : feeds_) feed->link().Follow();
  }

  void OnOpen(Feed& feed) override {
    Stream& stream = streams_[feed.shard()];
    stream.subscribed = false;
    stream.opening = Open(feed, stream);
  }

  Task<> Open(Feed& feed, Stream& stream) {
    feed.Subscribe(TopicKind::kChannel, kMapChannel);
    Future<std::string> map = feed.link().Ask(resp::Encode("FCALL_RO", kReadMapFunction, 0));
    for (const auto kind : {TopicKind::kChannel, TopicKind::kPattern, TopicKind::kSharded}) {
      SubscribeAll(feed, kind);
    }
    Future<> subscribed = feed.Sync();
    stream.map.Set(Reply::Decode(co_await map).text);
    co_await subscribed;
    stream.subscribed = true;
    if (feed.link().ready()) Rename();
  }

  void OnMessage(Feed& feed, const Message& message) override {
    const std::optional<KeyEvent> event = KeyEvent::Of(message);
    if (message.channel == kMapChannel) streams_[feed.shard()].map.Set(message.payload);
    if (IsReserved(message, event) || !message.is_published()) return;
    if (event && streams_[feed.shard()].map.IsCopy(*event, feed.shard())) return;
    if (feed.shard() != target_) return topics_.Deliver(message);
    parked_bytes_ += parked_.emplace_back(message.wire.bytes).size();
    while (parked_bytes_ > kMaxHeldBackBytes) DeliverOldest();
    changed_.Notify();
  }

  // From a hold on, the target may send a channel's next messages while the last ones are still on
  // their way from the source. So each of its messages waits until the source's feed has caught up.
  Task<> HandOver(ShardId source, ShardId target) {
    source_ = source;
    target_ = target;
    const auto holds = [&] {
      const std::optional<Move>& move = context_.topology->move;
      return IsHolding() && move->source == source && move->target == target;
    };
    for (;;) {
      while (holds() && parked_.empty()) co_await changed_.Next();
      const uint64_t epoch = context_.topology->epoch;
      const bool ended = !holds();
      const uint64_t due = delivered_ + parked_.size();
      if (Feed* feed = Find(source)) co_await feed->Sync();
      while (delivered_ < due) DeliverOldest();
      if (ended && epoch == context_.topology->epoch) break;
    }
    while (!parked_.empty()) DeliverOldest();
    source_ = target_ = kNoShard;
  }

  void DeliverOldest() {
    topics_.Deliver(Message(Frame(parked_.front())));
    parked_bytes_ -= parked_.front().size();
    parked_.pop_front();
    ++delivered_;
  }

  std::map<ShardId, Stream> streams_;
  ShardId source_ = kNoShard;  // both of the hand-over that is going on
  ShardId target_ = kNoShard;
  std::deque<std::string> parked_;
  size_t parked_bytes_ = 0;
  uint64_t delivered_ = 0;  // how many parked messages have left
  Event changed_;
  Task<> handover_;
};

}  // namespace

std::unique_ptr<Feeds> MakePlainFeeds(Context& context, Topics& topics) {
  return std::make_unique<PlainFeeds>(context, topics);
}

}  // namespace keyway
