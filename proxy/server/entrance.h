#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <string_view>
#include <vector>

#include "proxy/server/listener.h"
#include "proxy/server/worker_pool.h"

namespace keyway {

// The listeners for `address`: one for each socket address that it stands for. With `takeover`,
// they are borrowed from a running proxy where there is one. Runs the loop. Throws Error.
std::list<Listener> OpenListeners(Loop& loop, const Address& address, const Config& config,
                                  bool takeover);

// Where clients come in. It accepts them on the first worker's loop, so that with one worker a
// client never changes threads, and turns away those that may not be served.
class Entrance {
 public:
  // Whether clients from other machines may come in.
  enum class Remote { kNotYet, kAllowed, kRefused };

  // Takes the addresses. Throws Error.
  Entrance(Process& process, WorkerPool& workers, const Config& config, bool takeover);

  // Starts accepting. Calls `on_taken` for each socket that a successor takes over.
  void Open(const std::function<void()>& on_taken);
  // Must end before the workers do.
  Task<> Close();

  bool borrowed() const;
  void set_max_clients(size_t clients) { max_clients_ = clients; }
  void set_remote(Remote remote) { remote_ = remote; }

 private:
  struct Gate {
    Arrival kind;
    bool local = false;
    std::list<Listener> listeners;
  };

  void Admit(const Gate& gate, Descriptor client);
  std::string_view Objection(const Gate& gate) const;

  Process& process_;
  WorkerPool& workers_;
  std::list<Gate> gates_;
  std::list<Acceptor> acceptors_;  // used only on the first worker's thread
  std::atomic<size_t> max_clients_ = 0;
  std::atomic<Remote> remote_ = Remote::kNotYet;
};

}  // namespace keyway
