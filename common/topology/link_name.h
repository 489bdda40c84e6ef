#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace keyway {

// The client name of a proxy's link: "keyway:EPOCH:PROXY:SERIAL". The fence reads the epoch from
// it.
struct LinkName {
  static std::optional<LinkName> Parse(std::string_view text);
  std::string ToString() const;

  uint64_t epoch = 0;
  std::string proxy;    // names the process; has no colon and no space
  uint64_t serial = 0;  // unique within the process
};

// This process's name in link names: its host, its process id and a random part.
const std::string& ProcessName();

}  // namespace keyway
