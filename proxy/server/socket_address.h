#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>

namespace keyway {

// An address as the socket calls take it.
struct SocketAddress {
  static SocketAddress Tcp(const sockaddr_storage& address);
  // A name that starts with a zero byte is abstract: it has no file, and goes with its socket.
  static SocketAddress Unix(std::string_view name);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  int family() const { return storage.ss_family; }
  // The file of a Unix socket, or "".
  std::string path() const;
  // The same text for the same place, whatever the working directory.
  std::string ToString() const;

  sockaddr_storage storage{};
  socklen_t size = 0;
};

}  // namespace keyway
