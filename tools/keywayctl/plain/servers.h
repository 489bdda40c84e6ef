#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/topology/peers.h"
#include "common/topology/stored_map.h"
#include "tools/keywayctl/copy/copier.h"

namespace keyway {

// All that the resharding protocol asks of the world, so that a simulation can stand in for it.
// Only Connect makes a connection: every other call reaches the process that Connect found, or
// throws ConnectionLost.
class Servers {
 public:
  struct Session {
    std::string run_id;
    int64_t client_id = 0;
  };

  virtual ~Servers() = default;

  // Replaces any earlier connection to this primary.
  virtual Task<Session> Connect(Address server) = 0;
  // Connects to those of its replicas that answer, for ListPeers and Kill.
  virtual Task<std::vector<Address>> ConnectReplicas(Address server) = 0;

  // Throws ConnectionLost if the address no longer leads to the process that Connect found. A
  // primary that was failed over may go on answering, and taking writes, for a long time.
  virtual Task<> RequireStillPrimary(Address server) = 0;

  // As in map_store.h.
  virtual Task<MapPtr> ReadMap(Address server, MapPtr known) = 0;
  virtual Task<bool> SwapMap(Address server, MapPtr expected, MapPtr next) = 0;

  virtual Task<std::vector<Peer>> ListPeers(Address server) = 0;
  virtual Task<> Kill(Address server, std::vector<Peer> peers) = 0;

  // A number that persists and replicates along with the keys written before it; 0 if none is
  // stored. Unlike the map, nobody restores it once it is lost.
  virtual Task<> StoreReceipt(Address server, uint64_t receipt) = 0;
  virtual Task<uint64_t> ReadReceipt(Address server) = 0;

  virtual Task<> CopyFunctions(Address source, Address target) = 0;
  virtual Task<std::unique_ptr<Copier>> OpenCopier(MapPtr map, const MoveOptions& options,
                                                   Progress& progress) = 0;

  virtual std::chrono::microseconds Now() = 0;
  virtual Task<> Sleep(Milliseconds duration) = 0;
};

}  // namespace keyway
