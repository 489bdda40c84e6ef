#include "common/net/resolver.h"

#include <array>
#include <cstring>
#include <memory>

#include "common/base/error.h"

namespace keyway {
namespace {

struct Lookup {
  uv_getaddrinfo_t request{};
  std::string host;
  Promise<std::vector<sockaddr_storage>> promise;
};

void Finish(uv_getaddrinfo_t* request, int status, addrinfo* results) {
  const std::unique_ptr<Lookup> lookup(static_cast<Lookup*>(request->data));
  if (status != 0) {
    return lookup->promise.Fail(
        Error("cannot resolve " + lookup->host + ": " + uv_strerror(status)));
  }
  std::vector<sockaddr_storage> addresses;
  for (const addrinfo* result = results; result != nullptr; result = result->ai_next) {
    std::memcpy(&addresses.emplace_back(), result->ai_addr, result->ai_addrlen);
  }
  uv_freeaddrinfo(results);
  lookup->promise.Set(std::move(addresses));
}

}  // namespace

Future<std::vector<sockaddr_storage>> Resolve(Loop& loop, const Address& address) {
  const Promise<std::vector<sockaddr_storage>> promise;
  const char* host = address.host.c_str();
  // A literal address must not queue behind another shard's slow look-up.
  sockaddr_storage literal{};
  if (uv_ip4_addr(host, address.port, reinterpret_cast<sockaddr_in*>(&literal)) == 0 ||
      uv_ip6_addr(host, address.port, reinterpret_cast<sockaddr_in6*>(&literal)) == 0) {
    promise.Set(std::vector{literal});
    return promise.future();
  }
  auto* lookup = new Lookup{.host = address.host, .promise = promise};
  lookup->request.data = lookup;
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  const int status = uv_getaddrinfo(loop.get(), &lookup->request, Finish, host,
                                    std::to_string(address.port).c_str(), &hints);
  if (status != 0) Finish(&lookup->request, status, nullptr);
  return promise.future();
}

std::string FormatSocketAddress(const sockaddr_storage& address) {
  std::array<char, INET6_ADDRSTRLEN> host{};
  uv_ip_name(reinterpret_cast<const sockaddr*>(&address), host.data(), host.size());
  // The port lies at the same offset in both families.
  const uint16_t port = ntohs(reinterpret_cast<const sockaddr_in&>(address).sin_port);
  return Address{.host = host.data(), .port = port}.ToString();
}

}  // namespace keyway
