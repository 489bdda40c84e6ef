#include "common/resp/reply.h"

#include <algorithm>

#include "common/base/error.h"
#include "common/base/text.h"

namespace keyway {
namespace {

constexpr int kMaxDepth = 64;
constexpr size_t kVerbatimPrefixBytes = 4;  // "txt:"

void Expect(bool holds) {
  if (!holds) throw Error("the server sent a malformed reply");
}

int64_t Number(std::string_view line) {
  const auto number = ParseNumber(line);
  Expect(number.has_value());
  return *number;
}

Reply Take(std::string_view& wire, int depth);

Reply TakeBlob(std::string_view& wire, char type, int64_t length) {
  if (length < 0) return {};
  Expect(static_cast<size_t>(length) + 2 <= wire.size());
  std::string_view bytes = wire.substr(0, length);
  wire.remove_prefix(length + 2);
  if (type == '=') bytes.remove_prefix(std::min(kVerbatimPrefixBytes, bytes.size()));
  return {.kind = type == '!' ? Reply::Kind::kError : Reply::Kind::kString,
          .text = std::string(bytes)};
}

Reply TakeAggregate(std::string_view& wire, char type, int64_t size, int depth) {
  if (size < 0) return {};
  Expect(depth < kMaxDepth && static_cast<size_t>(size) <= wire.size());
  if (type == '%' || type == '|') size *= 2;
  Reply reply{.kind = type == '>' ? Reply::Kind::kPush : Reply::Kind::kArray};
  reply.items.reserve(size);
  while (size-- > 0) reply.items.push_back(Take(wire, depth + 1));
  if (type == '|') return Take(wire, depth + 1);
  return reply;
}

Reply Take(std::string_view& wire, int depth) {
  const size_t end = wire.find("\r\n");
  Expect(end != std::string_view::npos && end > 0);
  const char type = wire[0];
  const std::string_view line = wire.substr(1, end - 1);
  wire.remove_prefix(end + 2);
  switch (type) {
    case '_':
      return {};
    case ':':
      return {.kind = Reply::Kind::kInteger, .integer = Number(line)};
    case '#':
      return {.kind = Reply::Kind::kInteger, .integer = line == "t" ? 1 : 0};
    case '-':
      return {.kind = Reply::Kind::kError, .text = std::string(line)};
    case '+':
    case ',':
    case '(':
      return {.kind = Reply::Kind::kString, .text = std::string(line)};
    case '$':
    case '=':
    case '!':
      return TakeBlob(wire, type, Number(line));
    default:
      Expect(std::string_view("*~>%|").find(type) != std::string_view::npos);
      return TakeAggregate(wire, type, Number(line), depth);
  }
}

std::string_view FindField(std::string_view text, std::string_view name, char equals,
                           char separator) {
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const std::string_view rest = text.substr(at + name.size());
    if ((at > 0 && text[at - 1] != separator) || !rest.starts_with(equals)) continue;
    return rest.substr(1, rest.find_first_of(std::string{separator, '\r', '\n'}) - 1);
  }
  return {};
}

}  // namespace

Reply Reply::Decode(std::string_view wire) { return Take(wire, 0); }

const Reply& Reply::operator[](size_t index) const {
  if (index >= items.size()) throw Error("the server's reply has an unexpected shape");
  return items[index];
}

const Reply& Reply::Field(std::string_view key) const {
  static const Reply kNil;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i].text == key) return items[i + 1];
  }
  return kNil;
}

std::string_view InfoField(std::string_view info, std::string_view name) {
  return FindField(info, name, ':', '\n');
}

std::string_view PairField(std::string_view pairs, std::string_view name, char separator) {
  return FindField(pairs, name, '=', separator);
}

}  // namespace keyway
