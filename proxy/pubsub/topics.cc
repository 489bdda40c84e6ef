#include "proxy/pubsub/topics.h"

#include <spdlog/spdlog.h>

namespace keyway {
namespace {

constexpr size_t kMaxClosesPerTick = 200;

bool IsListening(const Subscriber& subscriber, Topic* topic) {
  if (!subscriber.subscriptions) return false;
  const auto found = subscriber.subscriptions->places.find(topic);
  return found != subscriber.subscriptions->places.end() &&
         found->second != Subscriptions::kUnconfirmed;
}

// After an overflow the subscription begins with its confirmation, and leaves no gap.
void Keep(std::string_view push, Protocol protocol, EarlyMessages& backlog) {
  if (backlog.messages.size() + push.size() > EarlyMessages::kMaxBytes) {
    backlog = {.overflowed = true};
  }
  if (backlog.overflowed) return;
  backlog.messages += protocol == Protocol::kResp3 ? '>' : '*';
  backlog.messages += push.substr(1);
}

}  // namespace

Topic* Topics::Find(TopicKind kind, std::string_view name) const {
  const auto found = all(kind).find(name);
  return found == all(kind).end() ? nullptr : found->second.get();
}

bool Topics::empty() const { return std::ranges::all_of(by_kind_, &ByName::empty); }

Topic& Topics::Make(TopicKind kind, std::string_view name) {
  auto made = std::make_unique<Topic>(Topic{kind, std::string(name)});
  Topic& topic = *made;
  by_kind_[static_cast<size_t>(kind)].emplace(topic.name, std::move(made));
  return topic;
}

std::unique_ptr<Topic> Topics::EndIfUnused(Topic& topic) {
  if (topic.unconfirmed > 0 || !topic.listeners.empty() || !topic.backlogs.empty()) return nullptr;
  return std::move(by_kind_[static_cast<size_t>(topic.kind)].extract(topic.name).mapped());
}

void Topics::Hold(Subscriber& subscriber, Topic& topic) {
  if (!subscriber.subscriptions) subscriber.subscriptions = std::make_unique<Subscriptions>();
  if (subscriber.subscriptions->places.emplace(&topic, Subscriptions::kUnconfirmed).second) {
    ++topic.unconfirmed;
  }
}

void Topics::Confirm(Subscriber& subscriber, Topic& topic) {
  uint32_t& place = subscriber.subscriptions->places.at(&topic);
  if (place != Subscriptions::kUnconfirmed) return;
  place = topic.listeners.size();
  topic.listeners.push_back(&subscriber);
  --topic.unconfirmed;
  ++subscriber.subscriptions->confirmed[static_cast<size_t>(topic.kind)];
}

void Topics::Release(Subscriber& subscriber, Topic& topic) {
  Subscriptions& subscriptions = *subscriber.subscriptions;
  const uint32_t place = subscriptions.places.at(&topic);
  if (place == Subscriptions::kUnconfirmed) {
    --topic.unconfirmed;
  } else {
    topic.listeners[place] = topic.listeners.back();
    topic.listeners[place]->subscriptions->places.at(&topic) = place;
    topic.listeners.pop_back();
    --subscriptions.confirmed[static_cast<size_t>(topic.kind)];
  }
  subscriptions.places.erase(&topic);
  if (subscriptions.places.empty()) subscriber.subscriptions.reset();
}

// RESP3 clients get the server's own bytes. For RESP2 only the first byte differs.
void Topics::Deliver(const Message& message) const {
  Topic* topic = Find(message.kind, message.topic);
  if (topic == nullptr) return;
  const std::string_view bytes = message.wire.bytes;
  for (const auto& [subscriber, backlog] : topic->backlogs) {
    if (!IsListening(*subscriber, topic)) Keep(bytes, subscriber->protocol(), *backlog);
  }
  Block array;
  for (Subscriber* subscriber : topic->listeners) {
    if (subscriber->protocol() == Protocol::kResp3) {
      subscriber->Push(message.wire);
      continue;
    }
    if (!array) {
      array = Block(bytes.size());
      std::ranges::copy(bytes, array.begin());
      *array.begin() = '*';
    }
    subscriber->Push({{array.begin(), bytes.size()}, &array});
  }
}

void Topics::Interrupt(const std::function<bool(const Topic&)>& chosen) {
  for (const ByName& topics : by_kind_) {
    for (const auto& [name, topic] : topics) {
      if (chosen(*topic)) interrupted_.insert(topic->listeners.begin(), topic->listeners.end());
    }
  }
}

void Topics::CloseInterrupted() {
  const size_t count = std::min(interrupted_.size(), kMaxClosesPerTick);
  if (count == 0) return;
  spdlog::warn("Closing {} subscribers, who may have missed messages of a shard.", count);
  for (size_t i = 0; i < count; ++i) interrupted_.extract(interrupted_.begin()).value()->Close();
}

}  // namespace keyway
