#include "proxy/backend/seal.h"

#include <array>
#include <charconv>

#include "common/base/text.h"
#include "common/resp/encode.h"
#include "common/resp/reply_framer.h"
#include "common/resp/request_framer.h"

namespace keyway {
namespace {

// A secret, and then a position in a link's queue.
class Mark {
 public:
  explicit Mark(uint32_t position) {
    static const std::string kSecret = RandomHex(kSecretBytes / 2);
    text_.fill(';');
    std::memcpy(text_.data(), kSecret.data(), kSecretBytes);
    std::to_chars(text_.begin() + kSecretBytes, text_.end(), position, 16);
  }
  std::string_view text() const { return {text_.data(), text_.size()}; }

 private:
  static constexpr size_t kSecretBytes = 16;
  std::array<char, kSecretBytes + 2 * sizeof(uint32_t)> text_;
};

// A request whose last argument is a mark, up to where that begins.
template <typename... Arguments>
std::string BeforeMark(const Arguments&... arguments) {
  const Mark mark(0);
  const std::string request = resp::Encode(arguments..., mark.text());
  return request.substr(0, request.find(mark.text()));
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

void Seal::Append(Outbox& outbox, uint32_t position, bool echo) {
  static const std::string kEcho = BeforeMark("ECHO");
  static const std::string kHello = BeforeMark("HELLO", 2);
  outbox.Append({echo ? kEcho : kHello});
  outbox.Append(Mark(position).text());
  outbox.Append({"\r\n"});
}

std::optional<Seal::Found> Seal::Find(std::string_view input, uint32_t position) {
  const Mark mark(position);
  const size_t at = input.find(mark.text(), searched_bytes_);
  if (at == std::string_view::npos) {
    searched_bytes_ = input.size() - std::min(input.size(), mark.text().size());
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
