#include "proxy/pubsub/hub.h"

#include "common/base/text.h"

namespace keyway {
namespace {

// Spares new links to clients that subscribe briefly, again and again.
constexpr Milliseconds kUnusedFeedsLifetime{10'000};
// How long publishers leave a slot's subscribers to follow it to its new owner.
constexpr Milliseconds kResubscribeTime{100};
// How long they wait to hear of that owner.
constexpr uint32_t kDiscoveryMicros = 1'000'000;

// `subject` is encoded. Redis counts sharded channels apart from the rest.
std::string Confirmation(const Subscriber& subscriber, TopicKind kind, std::string_view word,
                         std::string_view subject) {
  uint32_t count = 0;
  if (const Subscriptions* held = subscriber.subscriptions.get()) {
    count = kind == TopicKind::kSharded
                ? held->count(kind)
                : held->count(TopicKind::kChannel) + held->count(TopicKind::kPattern);
  }
  return resp::PushHeader(subscriber.protocol(), 3) + resp::Bulk(word) + std::string(subject) +
         resp::Integer(count);
}

std::vector<std::string> NamesHeld(const Subscriber& subscriber, TopicKind kind) {
  std::vector<std::string> names;
  if (!subscriber.subscriptions) return names;
  for (const auto& [topic, place] : subscriber.subscriptions->places) {
    if (topic->kind == kind) names.push_back(topic->name);
  }
  return names;
}

bool Holds(const Subscriber& subscriber, Topic* topic) {
  return subscriber.subscriptions && subscriber.subscriptions->places.contains(topic);
}

}  // namespace

// Subscribes on the shards, and keeps what comes, from the moment that a client asks. Celery, for
// one, does not wait for the confirmation before it has the message published.
class Hub::HeadStart {
 public:
  HeadStart(Hub& hub, Subscriber& subscriber, TopicKind kind, Args names)
      : hub_(hub), subscriber_(subscriber) {
    for (const std::string_view name : names) {
      Topic& topic = hub.Open(kind, name);
      if (topic.backlogs.emplace(&subscriber, &backlog_).second) topics_.push_back(&topic);
    }
  }
  HeadStart(const HeadStart&) = delete;
  HeadStart& operator=(const HeadStart&) = delete;
  ~HeadStart() {
    for (Topic* topic : topics_) {
      topic->backlogs.erase(&subscriber_);
      hub_.EndIfUnused(*topic);
    }
  }

  const std::string& messages() const { return backlog_.messages; }

 private:
  Hub& hub_;
  Subscriber& subscriber_;
  std::vector<Topic*> topics_;
  EarlyMessages backlog_;
};

Task<std::string> Hub::Subscribe(Subscriber& subscriber, TopicKind kind, Args names, Task<> turn) {
  HeadStart head_start(*this, subscriber, kind, names);
  if (turn.running()) co_await turn;
  std::vector<Topic*> added;
  for (const std::string_view name : names) {
    Topic& topic = Open(kind, name);
    if (Holds(subscriber, &topic)) continue;
    Topics::Hold(subscriber, topic);
    added.push_back(&topic);
  }
  co_await feeds_->Sync();
  for (const Topic* topic : added) {
    const std::string error = co_await feeds_->Confirm(*topic);
    if (error.empty()) continue;
    for (Topic* unwanted : added) Release(subscriber, *unwanted);
    co_return error;
  }
  std::string replies;
  for (const std::string_view name : names) {
    Topics::Confirm(subscriber, *topics_.Find(kind, name));
    replies += Confirmation(subscriber, kind, WordsOf(kind).subscribe, resp::Bulk(name));
  }
  co_return replies + head_start.messages();
}

// What was published before the request is still delivered, and a PUBLISH after the reply no longer
// counts the client.
Task<std::string> Hub::Unsubscribe(Subscriber& subscriber, TopicKind kind, Args names,
                                   Task<> turn) {
  if (turn.running()) co_await turn;
  const std::string_view word = WordsOf(kind).unsubscribe;
  const std::vector<std::string> leaving =
      names.empty() ? NamesHeld(subscriber, kind)
                    : std::vector<std::string>(names.begin(), names.end());
  if (leaving.empty()) {
    co_return Confirmation(subscriber, kind, word, resp::Nil(subscriber.protocol()));
  }
  if (subscriber.subscriptions) co_await feeds_->Sync();
  std::string replies;
  bool shards_told = false;
  for (const std::string& name : leaving) {
    Topic* topic = topics_.Find(kind, name);
    if (Holds(subscriber, topic)) shards_told |= Release(subscriber, *topic);
    replies += Confirmation(subscriber, kind, word, resp::Bulk(name));
  }
  if (shards_told) co_await feeds_->Sync();
  co_return replies;
}

void Hub::Drop(Subscriber& subscriber) {
  topics_.Forget(subscriber);
  while (subscriber.subscriptions) {
    Release(subscriber, *subscriber.subscriptions->places.begin()->first);
  }
}

Topic& Hub::Open(TopicKind kind, std::string_view name) {
  Context& context = router_.context();
  if (!feeds_) {
    feeds_ = context.topology->cluster ? MakeClusterFeeds(router_, topics_)
                                       : MakePlainFeeds(context, topics_);
    feeds_->Follow();
  }
  unused_for_ = {};
  if (Topic* topic = topics_.Find(kind, name)) return *topic;
  Topic& topic = topics_.Make(kind, name);
  feeds_->Add(topic);
  return topic;
}

// Both return whether that was the topic's end.
bool Hub::Release(Subscriber& subscriber, Topic& topic) {
  Topics::Release(subscriber, topic);
  return EndIfUnused(topic);
}

bool Hub::EndIfUnused(Topic& topic) {
  const std::unique_ptr<Topic> ended = topics_.EndIfUnused(topic);
  if (ended) feeds_->Remove(*ended);
  return ended != nullptr;
}

bool Hub::HasJustMoved(Slot slot) const {
  return std::ranges::any_of(moved_, [slot](const Moved& moved) { return moved.slots[slot]; });
}

Task<> Hub::AwaitSubscribers(const Ticket& ticket, ShardId old_owner) {
  std::string_view request = ticket.request.bytes;
  if (!IsWord(TakeRequest(request)[0], "spublish")) co_return;
  Context& context = router_.context();
  const Slot slot = ticket.envelope.slot;
  Suspect(context, old_owner);
  const auto awaits_news = [&] {
    context.ReadClock();
    return context.topology->slots.OwnerOf(slot) == old_owner &&
           context.micros - ticket.sent_at < kDiscoveryMicros;
  };
  while (awaits_news() || HasJustMoved(slot)) co_await router_.Changed();
}

void Hub::Follow() {
  const Context& context = router_.context();
  const std::shared_ptr<const Topology> before = std::exchange(followed_, context.topology);
  if (before && before->cluster && before->slots != followed_->slots) {
    Moved& moved = moved_.emplace_back(Moved{.until = context.loop.now() + kResubscribeTime});
    for (Slot slot = 0; slot < kSlotCount; ++slot) {
      moved.slots[slot] = before->slots.OwnerOf(slot) != followed_->slots.OwnerOf(slot);
    }
  }
  if (feeds_) feeds_->Follow();
}

void Hub::Tick() {
  const Milliseconds now = router_.context().loop.now();
  while (!moved_.empty() && moved_.front().until <= now) moved_.pop_front();
  topics_.CloseInterrupted();
  if (!feeds_) return;
  feeds_->Tick();
  if (topics_.empty() && (unused_for_ += kTick) > kUnusedFeedsLifetime) feeds_.reset();
}

}  // namespace keyway
