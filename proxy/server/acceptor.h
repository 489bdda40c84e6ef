#pragma once

#include <functional>

#include "proxy/server/descriptor.h"

namespace keyway {

// Accepts connections on a listening socket, which must outlive it.
class Acceptor {
 public:
  Acceptor(Loop& loop, int socket, std::function<void(Descriptor)> on_connection);

 private:
  void AcceptSome();

  int socket_;
  std::function<void(Descriptor)> on_connection_;
  ReadWatch watch_;
  Timer retry_;
};

}  // namespace keyway
