#pragma once

#include <map>
#include <string>

#include "common/config/config.h"
#include "common/topology/primary.h"
#include "tools/keywayctl/plain/servers.h"

namespace keyway {

// Real servers.
class LiveServers final : public Servers {
 public:
  LiveServers(Loop& loop, const Config& config);

  // Names later connections as a mover's, and renames them several times a second, which shows
  // proxies and other admins that this one is alive.
  void ActAsMover() { is_mover_ = true; }
  // What Connect found. Throws ConnectionLost if it failed.
  const Primary& At(const Address& server) const;
  // A further connection to the same process, for work that selects databases or takes long.
  Task<std::unique_ptr<Connection>> Dial(Address server, Protocol protocol = Protocol::kResp2);

  Task<Session> Connect(Address server) override;
  Task<std::vector<Address>> ConnectReplicas(Address server) override;
  Task<> RequireStillPrimary(Address server) override;
  Task<MapPtr> ReadMap(Address server, MapPtr known) override;
  Task<bool> SwapMap(Address server, MapPtr expected, MapPtr next) override;
  Task<std::vector<Peer>> ListPeers(Address server) override;
  Task<> Kill(Address server, std::vector<Peer> peers) override;
  Task<> StoreReceipt(Address server, uint64_t receipt) override;
  Task<uint64_t> ReadReceipt(Address server) override;
  Task<> CopyFunctions(Address source, Address target) override;
  Task<std::unique_ptr<Copier>> OpenCopier(MapPtr map, const MoveOptions& options,
                                           Progress& progress) override;
  std::chrono::microseconds Now() override;
  Task<> Sleep(Milliseconds duration) override { return keyway::Sleep(loop_, duration); }

 private:
  std::string Name(std::string_view suffix) const;
  void Beat();
  Task<bool> HasPromotedReplica(Address server);

  Loop& loop_;
  const Config& config_;
  std::map<std::string, Primary> connections_;            // by address; replicas too
  std::map<std::string, std::vector<Address>> replicas_;  // all seen, by their primary's run_id
  bool is_mover_ = false;
  uint64_t beats_ = 0;
  Timer heartbeat_;
};

}  // namespace keyway
