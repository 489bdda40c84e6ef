#pragma once

#include <functional>
#include <optional>

#include "proxy/server/acceptor.h"
#include "proxy/server/handover.h"

namespace keyway {

// One listening socket, with the door through which a successor can take it over.
class Listener {
 public:
  // Throws Error.
  Listener(Loop& loop, const SocketAddress& address, unsigned permissions);
  Listener(Loop& loop, const SocketAddress& address, unsigned permissions, handover::Loan loan);
  ~Listener();

  // Tells the predecessor, if any, to let go. Calls `on_taken` when a successor does the same.
  void Own(std::function<void()> on_taken);

  int socket() const { return loan_.socket.get(); }
  bool borrowed() const { return static_cast<bool>(loan_.predecessor); }

 private:
  void OnKnock(Descriptor visitor);
  void OnSuccessor();

  Loop& loop_;
  SocketAddress address_;
  handover::Loan loan_;
  Descriptor successor_;
  std::function<void()> on_taken_;
  std::optional<Acceptor> doorman_;
  ReadWatch successor_watch_{loop_, [this] { OnSuccessor(); }};
};

// Whether this machine has that address. A name such as localhost may stand for some it lacks.
bool CanListenOn(const SocketAddress& address);

}  // namespace keyway
