#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/net/outbox.h"

namespace keyway {

// Some servers quote a script's text or error in an error reply without removing its line breaks.
// On a shared link the extra lines would pass for the replies of other clients. So such a request
// is followed by a seal: a command whose reply nobody can guess, and which shows where its own
// ends.
class Seal {
 public:
  // Whether one of these well-formed requests runs or loads Lua.
  static bool IsNeededBy(std::string_view requests);

  // Adds the seal for the request at a position of the link's queue. Without `echo` it is a
  // malformed HELLO, which every user may send, but which counts as an error on the server.
  static void Append(Outbox& outbox, uint32_t position, bool echo);

  struct Found {
    std::string_view replies;  // what came before the seal
    size_t input_bytes = 0;    // including the seal
  };
  // Call again with the same input and more, until it is found.
  std::optional<Found> Find(std::string_view input, uint32_t position);

  // If `replies` is not `count` whole replies, the one error reply to give instead. Otherwise "".
  static std::string Mend(std::string_view replies, uint32_t count);

 private:
  size_t searched_bytes_ = 0;
};

}  // namespace keyway
