#include "proxy/commands/base/encoded.h"

#include "common/resp/encode.h"
#include "common/resp/reply_framer.h"

namespace keyway {

std::vector<std::string_view> Elements(std::string_view reply) {
  std::vector<std::string_view> elements;
  TakeHeader(reply);
  while (!reply.empty()) elements.push_back(TakeReply(reply));
  return elements;
}

std::string ArrayOf(const std::vector<std::string_view>& elements) {
  std::string array = resp::ArrayHeader(elements.size());
  for (const std::string_view element : elements) array += element;
  return array;
}

std::string_view MultiBlock::Verdict(std::string_view replies) {
  while (replies[0] == '+' && replies.find('\n') + 1 < replies.size()) TakeReply(replies);
  return IsError(replies) ? TakeReply(replies) : replies;
}

std::vector<std::string_view> MultiBlock::Results(std::string_view replies) {
  const std::string_view verdict = Verdict(replies);
  return IsError(verdict) ? std::vector{verdict} : Elements(verdict);
}

}  // namespace keyway
