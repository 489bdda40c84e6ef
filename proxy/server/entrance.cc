#include "proxy/server/entrance.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <set>

#include "common/config/load.h"
#include "common/net/resolver.h"

namespace keyway {
namespace {

Task<std::vector<SocketAddress>> SocketAddressesOf(Loop& loop, Address address) {
  std::vector<SocketAddress> all;
  if (address.is_unix()) {
    all.push_back(SocketAddress::Unix(address.path));
    co_return all;
  }
  const std::vector<sockaddr_storage> resolved = co_await Resolve(loop, address);
  std::set<std::string> seen;
  for (const sockaddr_storage& storage : resolved) {
    const SocketAddress candidate = SocketAddress::Tcp(storage);
    if (seen.insert(candidate.ToString()).second && CanListenOn(candidate)) {
      all.push_back(candidate);
    }
  }
  co_return all;
}

// Closing a socket with unread input resets it, and the client might never read the error.
void Refuse(const Descriptor& client, std::string_view error) {
  const std::string reply = resp::ErrorReply(error);
  send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  std::array<char, 4096> unread;
  recv(client.get(), unread.data(), unread.size(), 0);
}

}  // namespace

std::list<Listener> OpenListeners(Loop& loop, const Address& address, const Config& config,
                                  bool takeover) {
  std::list<Listener> listeners;
  for (const SocketAddress& place : loop.Wait(SocketAddressesOf(loop, address))) {
    if (auto loan = takeover ? handover::Borrow(place) : std::nullopt) {
      listeners.emplace_back(loop, place, config.socket_permissions, std::move(*loan));
    } else {
      listeners.emplace_back(loop, place, config.socket_permissions);
    }
  }
  if (listeners.empty()) {
    throw Error("cannot listen on " + address.ToString() + ": this machine has no such address");
  }
  return listeners;
}

Entrance::Entrance(Process& process, WorkerPool& workers, const Config& config, bool takeover)
    : process_(process), workers_(workers) {
  for (const bool readers : {false, true}) {
    for (const Address& address : readers ? config.listen_readers : config.listen) {
      const Arrival kind = {
          .is_unix = address.is_unix(), .tls = address.tls, .reads_from_replicas = readers};
      gates_.push_back(
          {kind, IsLocal(address), OpenListeners(*process.main_loop, address, config, takeover)});
    }
  }
}

bool Entrance::borrowed() const {
  return std::ranges::any_of(gates_, [](const Gate& gate) {
    return std::ranges::any_of(gate.listeners, &Listener::borrowed);
  });
}

void Entrance::Open(const std::function<void()>& on_taken) {
  for (Gate& gate : gates_) {
    for (Listener& listener : gate.listeners) {
      workers_.Post(0, [this, &gate, socket = listener.socket()](Worker&) {
        acceptors_.emplace_back(workers_.first_loop(), socket, [this, &gate](Descriptor client) {
          Admit(gate, std::move(client));
        });
      });
      listener.Own(on_taken);
    }
  }
}

Task<> Entrance::Close() {
  Future<> stopped = workers_.Call(0, [this](Worker&) { acceptors_.clear(); });
  co_await stopped;
  gates_.clear();
}

std::string_view Entrance::Objection(const Gate& gate) const {
  const Remote remote = gate.local ? Remote::kAllowed : remote_.load();
  if (remote == Remote::kNotYet) return "LOADING Keyway is waiting for its shards";
  if (remote == Remote::kRefused) return "DENIED the shards need no password; see Keyway's log";
  if (process_.clients < max_clients_) return "";
  spdlog::warn(
      "refusing clients: {} are connected, which is all that limits.clients and the "
      "descriptor limit allow",
      max_clients_.load());
  return "ERR max number of clients reached";
}

void Entrance::Admit(const Gate& gate, Descriptor client) {
  if (const std::string_view objection = Objection(gate); !objection.empty()) {
    ++process_.clients_refused;
    if (!gate.kind.tls) Refuse(client, objection);
    return;
  }
  ++process_.clients;
  Arrival arrival = gate.kind;
  arrival.socket = client.Release();
  workers_.Deal(arrival);
}

}  // namespace keyway
