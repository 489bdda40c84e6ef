#include "common/topology/peers.h"

#include "common/base/text.h"

namespace keyway {

Task<std::vector<Peer>> ListPeers(Connection& server, std::optional<int64_t> id) {
  Future<Reply> request =
      id ? server.Call("CLIENT", "LIST", "ID", *id) : server.Call("CLIENT", "LIST");
  const Reply list = co_await request;
  std::vector<Peer> peers;
  for (const std::string_view line : Split(list.text, '\n')) {
    const std::string_view flags = PairField(line, "flags");
    if (flags.find_first_of("SM") != std::string_view::npos) continue;
    const auto number = [line](std::string_view name) {
      return ParseNumber(PairField(line, name)).value_or(0);
    };
    peers.push_back({.id = number("id"),
                     .name = std::string(PairField(line, "name")),
                     .address = std::string(PairField(line, "addr")),
                     .last_command = std::string(PairField(line, "cmd")),
                     .idle = std::chrono::seconds(number("idle")),
                     .blocked = flags.find('b') != std::string_view::npos,
                     .subscribed = flags.find('P') != std::string_view::npos});
  }
  co_return peers;
}

}  // namespace keyway
