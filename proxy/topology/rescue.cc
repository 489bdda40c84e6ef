#include "proxy/topology/rescue.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "common/topology/map_store.h"
#include "common/topology/peers.h"

namespace keyway {
namespace {

// A mover speaks several times a second. The server counts idle time in whole seconds.
constexpr std::chrono::seconds kMoverSilence{3};

bool IsLiveMover(const Peer& peer) { return peer.is_mover() && peer.idle < kMoverSilence; }

}  // namespace

// Only the mover's connection may flip a hold. Once it is dead, a hold that is still stored stays
// unflipped, and the source may serve again.
Task<> RescueHold(Connection& source, std::string run_id, MapTracker& tracker, Milliseconds age) {
  const MapPtr hold = tracker.newest();
  const StoredMove& move = hold->OpenMove();
  const std::vector<Peer> mover = co_await ListPeers(source, move.mover_client_id);
  if (age <= move.max_hold && std::ranges::any_of(mover, IsLiveMover)) co_return;

  Future<Reply> killed = source.Call("CLIENT", "KILL", "ID", move.mover_client_id);
  const MapPtr map = co_await ReadMap(source, hold);
  co_await killed;
  if (!IsSame(map, hold)) co_return;
  tracker.KilledMover(run_id, hold);
  spdlog::warn("the mover {} during the hold of epoch {}; serving from {} again",
               mover.empty() ? "vanished" : "stalled", hold->epoch, source.address().ToString());
}

Task<> RescuePin(Connection& decider, MapTracker& tracker) {
  const MapPtr pending = tracker.newest();
  const std::vector<Peer> peers = co_await ListPeers(decider);
  if (std::ranges::none_of(peers, IsLiveMover)) tracker.MissedAdmin(pending);
}

}  // namespace keyway
