#pragma once

#include "tests/simulation/world.h"
#include "tools/keywayctl/plain/plan_runner.h"

namespace keyway::simulation {

// A keywayctl: the real PlanRunner, over simulated servers and a simulated copier.
class Admin final : private Servers, private Progress {
 public:
  enum class Command { kExecute, kResume, kAbort };

  // Without `fences`, it is blind to the proxies' links.
  Admin(World& world, const std::string& name, bool fences);
  ~Admin() override { Kill(); }

  void Start(Command command, const std::vector<Address>& seeds, const Plan& plan);
  void Kill();
  bool running() const { return task_.running(); }

  const std::shared_ptr<Actor> actor = std::make_shared<Actor>();
  std::string failure;
  // It has told the user that keys were left where they do not belong.
  bool left_keys = false;

 private:
  Task<> Run(Command command, std::vector<Address> seeds, Plan plan);
  Task<SocketPtr> Dial(Address server);
  const SocketPtr& SocketTo(const Address& server);

  Task<Session> Connect(Address server) override;
  Task<std::vector<Address>> ConnectReplicas(Address /*server*/) override {
    co_return std::vector<Address>();
  }
  Task<> RequireStillPrimary(Address /*server*/) override { co_return; }
  Task<MapPtr> ReadMap(Address server, MapPtr known) override;
  Task<bool> SwapMap(Address server, MapPtr expected, MapPtr next) override;
  Task<std::vector<Peer>> ListPeers(Address server) override;
  Task<> Kill(Address server, std::vector<Peer> peers) override;
  Task<> StoreReceipt(Address server, uint64_t receipt) override;
  Task<uint64_t> ReadReceipt(Address server) override;
  Task<> CopyFunctions(Address /*source*/, Address /*target*/) override { co_return; }
  Task<std::unique_ptr<Copier>> OpenCopier(MapPtr map, const MoveOptions& options,
                                           Progress& progress) override;
  Time Now() override { return world_.now(); }
  Task<> Sleep(Milliseconds duration) override;

  void Step(std::string_view /*what*/) override {}
  void Copied(int64_t /*keys*/, int64_t /*bytes*/) override {}
  void Moved(int /*slots*/) override {}
  void Held(Time /*duration*/, bool /*only_writes*/) override {}
  void Warn(std::string_view what) override;

  World& world_;
  const bool fences_;
  MoveOptions options_;
  MapKeeper keeper_;
  std::map<uint16_t, SocketPtr> controls_;  // by port
  std::vector<SocketPtr> sockets_;
  Task<> task_;
};

}  // namespace keyway::simulation
