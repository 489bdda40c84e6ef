#include "proxy/server/socket_address.h"

#include <sys/un.h>

#include <cstddef>
#include <filesystem>

#include "common/net/resolver.h"

namespace keyway {

SocketAddress SocketAddress::Tcp(const sockaddr_storage& address) {
  const socklen_t size = address.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  return {address, size};
}

SocketAddress SocketAddress::Unix(std::string_view name) {
  SocketAddress address;
  auto& local = reinterpret_cast<sockaddr_un&>(address.storage);
  local.sun_family = AF_UNIX;
  address.size = offsetof(sockaddr_un, sun_path) + name.copy(local.sun_path, sizeof local.sun_path);
  return address;
}

std::string SocketAddress::path() const {
  return family() == AF_UNIX ? reinterpret_cast<const sockaddr_un&>(storage).sun_path : "";
}

std::string SocketAddress::ToString() const {
  if (family() != AF_UNIX) return FormatSocketAddress(storage);
  return "unix:" + std::filesystem::absolute(path()).lexically_normal().string();
}

}  // namespace keyway
