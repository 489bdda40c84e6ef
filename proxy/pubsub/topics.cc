#include "proxy/pubsub/topics.h"

namespace keyway {

Topic* Topics::Find(TopicKind kind, std::string_view name) const {
  const auto found = all(kind).find(name);
  return found == all(kind).end() ? nullptr : found->second.get();
}

bool Topics::empty() const { return std::ranges::all_of(by_kind_, &ByName::empty); }

Topic& Topics::Hold(Subscriber& subscriber, TopicKind kind, std::string_view name) {
  Topic* topic = Find(kind, name);
  if (topic == nullptr) {
    auto made = std::make_unique<Topic>(Topic{kind, std::string(name)});
    topic = made.get();
    by_kind_[static_cast<size_t>(kind)].emplace(topic->name, std::move(made));
  }
  if (!subscriber.subscriptions) subscriber.subscriptions = std::make_unique<Subscriptions>();
  if (subscriber.subscriptions->places.emplace(topic, Subscriptions::kUnconfirmed).second) {
    ++topic->unconfirmed;
  }
  return *topic;
}

void Topics::Confirm(Subscriber& subscriber, Topic& topic) {
  uint32_t& place = subscriber.subscriptions->places.at(&topic);
  if (place != Subscriptions::kUnconfirmed) return;
  place = topic.listeners.size();
  topic.listeners.push_back(&subscriber);
  --topic.unconfirmed;
  ++subscriber.subscriptions->confirmed[static_cast<size_t>(topic.kind)];
}

std::unique_ptr<Topic> Topics::Release(Subscriber& subscriber, Topic& topic) {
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
  if (topic.unconfirmed > 0 || !topic.listeners.empty()) return nullptr;
  return std::move(by_kind_[static_cast<size_t>(topic.kind)].extract(topic.name).mapped());
}

// RESP3 clients get the server's own bytes. For RESP2 only the first byte differs.
void Topics::Deliver(const Message& message) const {
  const Topic* topic = Find(message.kind, message.topic);
  if (topic == nullptr) return;
  const std::string_view bytes = message.wire.bytes;
  Block array;
  for (Subscriber* subscriber : topic->listeners) {
    if (subscriber->links->profile.protocol == Protocol::kResp3) {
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

}  // namespace keyway
