#include "proxy/server/acceptor.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

namespace keyway {
namespace {

// So that a storm of connections leaves time for the clients already there.
constexpr int kAcceptsPerPass = 64;
constexpr Milliseconds kRetryDelay{100};

}  // namespace

Acceptor::Acceptor(Loop& loop, int socket, std::function<void(Descriptor)> on_connection)
    : socket_(socket),
      on_connection_(std::move(on_connection)),
      watch_(loop, [this] { AcceptSome(); }),
      retry_(loop, [this] { watch_.Start(socket_); }) {
  watch_.Start(socket_);
}

void Acceptor::AcceptSome() {
  for (int i = 0; i < kAcceptsPerPass; ++i) {
    Descriptor connection(accept4(socket_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (connection) {
      on_connection_(std::move(connection));
      continue;
    }
    const int cause = errno;
    if (cause != EMFILE && cause != ENFILE && cause != ENOBUFS && cause != ENOMEM) return;
    // The connection stays queued and the socket readable, so trying at once would spin.
    spdlog::warn("new connections must wait: {}", uv_strerror(-cause));
    watch_.Stop();
    retry_.Start(kRetryDelay);
    return;
  }
}

}  // namespace keyway
