#include "proxy/server/listener.h"

#include <netinet/in.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/base/error.h"

namespace keyway {
namespace {

constexpr int kBacklog = 65535;  // the kernel lowers it to net.core.somaxconn

Descriptor NewSocket(const SocketAddress& address) {
  Descriptor created(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!created || address.family() == AF_UNIX) return created;
  const int on = 1;
  setsockopt(created.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (address.family() == AF_INET6) {
    setsockopt(created.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
  }
  return created;
}

// A process that was killed leaves its socket's file behind.
void RemoveIfAbandoned(const SocketAddress& address) {
  std::error_code ignored;
  if (!std::filesystem::is_socket(address.path(), ignored)) return;
  const Descriptor probe = NewSocket(address);
  if (connect(probe.get(), address.get(), address.size) != 0 && errno == ECONNREFUSED) {
    std::filesystem::remove(address.path(), ignored);
  }
}

// Returns 0 or the cause of the failure.
int Listen(Descriptor& socket, const SocketAddress& address, unsigned permissions) {
  const std::string path = address.path();
  if (!path.empty()) RemoveIfAbandoned(address);
  socket = NewSocket(address);
  const bool listening = socket && bind(socket.get(), address.get(), address.size) == 0 &&
                         (path.empty() || chmod(path.c_str(), permissions) == 0) &&
                         listen(socket.get(), kBacklog) == 0;
  return listening ? 0 : errno;
}

}  // namespace

bool CanListenOn(const SocketAddress& address) {
  const Descriptor probe = NewSocket(address);
  return probe && (bind(probe.get(), address.get(), address.size) == 0 || errno != EADDRNOTAVAIL);
}

Listener::Listener(Loop& loop, const SocketAddress& address, unsigned permissions)
    : loop_(loop), address_(address) {
  if (const int cause = Listen(loan_.socket, address, permissions); cause != 0) {
    throw Error(fmt::format(
        "cannot listen on {}: {}{}", address.ToString(), uv_strerror(-cause),
        cause == EADDRINUSE ? "; to replace a Keyway on this very address, use --takeover" : ""));
  }
  if (const int cause = Listen(loan_.door, handover::DoorOf(address), 0); cause != 0) {
    spdlog::warn("--takeover will not work for {}: {}", address.ToString(), uv_strerror(-cause));
    loan_.door = {};
  }
}

Listener::Listener(Loop& loop, const SocketAddress& address, unsigned permissions,
                   handover::Loan loan)
    : loop_(loop), address_(address), loan_(std::move(loan)) {
  if (!address.path().empty()) chmod(address.path().c_str(), permissions);
}

Listener::~Listener() {
  if (!address_.path().empty() && !borrowed() && !successor_) unlink(address_.path().c_str());
}

void Listener::Own(std::function<void()> on_taken) {
  on_taken_ = std::move(on_taken);
  if (borrowed()) handover::SayReady(std::exchange(loan_.predecessor, {}));
  if (!loan_.door) return;
  doorman_.emplace(loop_, loan_.door.get(),
                   [this](Descriptor visitor) { OnKnock(std::move(visitor)); });
}

void Listener::OnKnock(Descriptor visitor) {
  if (successor_) return;
  successor_ = handover::Lend(std::move(visitor), loan_.socket, loan_.door);
  if (successor_) successor_watch_.Start(successor_.get());
}

void Listener::OnSuccessor() {
  successor_watch_.Stop();
  if (handover::HearReady(successor_)) {
    doorman_.reset();
    on_taken_();
    return;
  }
  spdlog::warn("a new process gave up taking over {}; still serving", address_.ToString());
  successor_ = {};
}

}  // namespace keyway
