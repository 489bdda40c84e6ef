#include "proxy/backend/seal.h"

#include "common/base/text.h"
#include "common/resp/encode.h"
#include "common/resp/reply_framer.h"
#include "common/resp/request_framer.h"

namespace keyway {
namespace {

std::string Mark(uint32_t position) {
  static const std::string kSecret = RandomHex(8);
  return kSecret + std::to_string(position) + ';';
}

}  // namespace

bool Seal::IsNeededBy(std::string_view requests) {
  while (!requests.empty()) {
    const std::string name = ToLower(TakeRequest(requests)[0]);
    if (name.starts_with("eval") || name.starts_with("fcall") || name == "script" ||
        name == "function") {
      return true;
    }
  }
  return false;
}

std::string Seal::Request(uint32_t position, bool echo) {
  return echo ? resp::Encode("ECHO", Mark(position)) : resp::Encode("HELLO", 2, Mark(position));
}

std::optional<Seal::Found> Seal::Find(std::string_view input, uint32_t position) {
  const std::string mark = Mark(position);
  const size_t at = input.find(mark, searched_bytes_);
  if (at == std::string_view::npos) {
    searched_bytes_ = input.size() - std::min(input.size(), mark.size());
    return std::nullopt;
  }
  const size_t end = input.find('\n', at);
  if (end == std::string_view::npos) return std::nullopt;
  searched_bytes_ = 0;
  // The mark is within HELLO's line, or on the line after the header of ECHO's string.
  return Found{input.substr(0, input.rfind('\n', at - 2) + 1), end + 1};
}

std::string Seal::Mend(std::string_view replies, uint32_t count) {
  if (ReplyFramer().Measure(replies, count) == replies.size()) return "";
  if (count == 1 && replies.starts_with('-')) {
    return resp::ErrorReply(replies.substr(1, replies.size() - 3));
  }
  return "-ERR the commands ran, but a script's error with a line break garbled their replies\r\n";
}

}  // namespace keyway
