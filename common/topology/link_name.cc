#include "common/topology/link_name.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "common/base/text.h"

namespace keyway {

std::optional<LinkName> LinkName::Parse(std::string_view text) {
  const auto parts = Split(text, ':');
  if (parts.size() != 4 || parts[0] != "keyway") return std::nullopt;
  const auto epoch = ParseNumber<uint64_t>(parts[1]);
  const auto serial = ParseNumber<uint64_t>(parts[3]);
  if (!epoch || !serial) return std::nullopt;
  return LinkName{*epoch, std::string(parts[2]), *serial};
}

std::string LinkName::ToString() const {
  return "keyway:" + std::to_string(epoch) + ':' + proxy + ':' + std::to_string(serial);
}

const std::string& ProcessName() {
  static const std::string kName = [] {
    std::array<char, HOST_NAME_MAX + 1> buffer{};
    gethostname(buffer.data(), HOST_NAME_MAX);
    std::string host = buffer.data();
    std::erase_if(host, [](char c) { return c <= ' ' || c > '~' || c == ':'; });
    return host + '/' + std::to_string(getpid()) + '/' + RandomHex(2);
  }();
  return kName;
}

}  // namespace keyway
