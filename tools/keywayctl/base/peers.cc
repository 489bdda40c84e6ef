#include "tools/keywayctl/base/peers.h"

#include "common/base/text.h"

namespace keyway {

Task<std::vector<Peer>> ListPeers(Connection& server) {
  const Reply list = co_await server.Call("CLIENT", "LIST");
  std::vector<Peer> peers;
  for (const std::string_view line : Split(list.text, '\n')) {
    const std::string_view name = PairField(line, "name");
    if (name.empty()) continue;
    const std::string_view flags = PairField(line, "flags");
    peers.push_back({.id = ParseNumber(PairField(line, "id")).value_or(0),
                     .name = std::string(name),
                     .blocked = flags.find('b') != std::string_view::npos,
                     .subscribed = flags.find('P') != std::string_view::npos});
  }
  co_return peers;
}

}  // namespace keyway
