#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "common/net/buffer.h"

namespace keyway {

// What a client can subscribe to.
enum class TopicKind : uint8_t { kChannel, kPattern, kSharded };

// Redis's words for one kind of topic.
struct TopicWords {
  std::string_view subscribe;
  std::string_view unsubscribe;
  std::string_view message;
};
inline constexpr std::array kTopicWords = {
    TopicWords{"subscribe", "unsubscribe", "message"},
    TopicWords{"psubscribe", "punsubscribe", "pmessage"},
    TopicWords{"ssubscribe", "sunsubscribe", "smessage"},
};
inline const TopicWords& WordsOf(TopicKind kind) { return kTopicWords[static_cast<size_t>(kind)]; }

// A RESP3 push from a server. Its views point into `wire`.
struct Message {
  // `push` must be a whole reply.
  explicit Message(Frame push);

  // False for the confirmation of a change of subscriptions.
  bool is_published() const { return word == WordsOf(kind).message; }

  Frame wire;
  std::string_view word;
  TopicKind kind = TopicKind::kChannel;
  std::string_view topic;  // the name that was subscribed to
  std::string_view channel;
  std::string_view payload;
};

// What a keyspace notification says, in either of its two forms.
struct KeyEvent {
  static std::optional<KeyEvent> Of(const Message& message);
  // Whether a subscription to this may bring any.
  static bool MayComeBy(TopicKind kind, std::string_view topic);

  int database = 0;
  std::string_view key;
  std::string_view name;
};

}  // namespace keyway
