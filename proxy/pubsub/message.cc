#include "proxy/pubsub/message.h"

#include "common/base/text.h"
#include "common/resp/reply_framer.h"

namespace keyway {
namespace {

constexpr std::string_view kKeyspacePrefix = "__keyspace@";
constexpr std::string_view kKeyeventPrefix = "__keyevent@";
constexpr std::string_view kAfterDatabase = "__:";

// Gives "" for anything but a bulk string.
std::string_view TakeBulk(std::string_view& elements) {
  if (!elements.starts_with('$')) return {};
  const int64_t size = TakeHeader(elements);
  if (size < 0) return {};
  const std::string_view bytes = elements.substr(0, size);
  elements.remove_prefix(size + 2);
  return bytes;
}

}  // namespace

Message::Message(Frame push) : wire(push) {
  std::string_view elements = push.bytes;
  TakeHeader(elements);
  word = TakeBulk(elements);
  if (word.starts_with('p')) kind = TopicKind::kPattern;
  if (word.starts_with('s') && word != "subscribe") kind = TopicKind::kSharded;
  topic = TakeBulk(elements);
  channel = kind == TopicKind::kPattern ? TakeBulk(elements) : topic;
  payload = TakeBulk(elements);
}

std::optional<KeyEvent> KeyEvent::Of(const Message& message) {
  const bool by_key = message.channel.starts_with(kKeyspacePrefix);
  if (!by_key && !message.channel.starts_with(kKeyeventPrefix)) return std::nullopt;
  const std::string_view rest = message.channel.substr(kKeyspacePrefix.size());
  const size_t end = rest.find(kAfterDatabase);
  const std::optional<int> database = ParseNumber<int>(rest.substr(0, end));
  if (end == rest.npos || !database || message.kind == TopicKind::kSharded) return std::nullopt;
  const std::string_view suffix = rest.substr(end + kAfterDatabase.size());
  return by_key ? KeyEvent{*database, suffix, message.payload}
                : KeyEvent{*database, message.payload, suffix};
}

bool KeyEvent::MayComeBy(TopicKind kind, std::string_view topic) {
  if (kind == TopicKind::kSharded) return false;
  const size_t wildcard = kind == TopicKind::kPattern ? topic.find_first_of("*?[\\") : topic.npos;
  const std::string_view start = topic.substr(0, wildcard);
  const auto fits = [&](std::string_view prefix) {
    return start.starts_with(prefix) || (wildcard != topic.npos && prefix.starts_with(start));
  };
  return fits(kKeyspacePrefix) || fits(kKeyeventPrefix);
}

}  // namespace keyway
