#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tools/keywayctl/base/deployment.h"
#include "tools/keywayctl/plain/live_servers.h"
#include "tools/keywayctl/plain/map_keeper.h"

namespace keyway {

// keywayctl's view of plain shards. The loop and the config must outlive it.
class PlainDeployment final : public Deployment {
 public:
  PlainDeployment(Loop& loop, const Config& config)
      : loop_(loop), config_(config), servers_(loop, config), keeper_(servers_, AdminName()) {}

  Task<> Lock(bool take_over) override;
  Task<DeploymentState> Read() override;
  Task<std::vector<ShardState>> Inspect(std::vector<Address> servers) override;
  Task<> Check(const Plan& plan, const MoveOptions& options) override;
  Task<> Execute(const Plan& plan, const MoveOptions& options, Progress& progress) override;
  Task<> Resume(const MoveOptions& options, Progress& progress) override;
  Task<> Abort(const MoveOptions& options, Progress& progress) override;
  Task<Address> Failover(ShardId shard) override;

  // Gives a shard's slots to another server, without copying a key.
  Task<> Replace(ShardId shard, Address server, const MoveOptions& options, Progress& progress);
  // Sets a pin, or lifts one of the state's. Refuses while keys match. No plan is open.
  Task<> ChangePin(Pin pin, bool lift, const MoveOptions& options, Progress& progress);
  // Neither Lock nor Read comes before this one, since the shards may have lost their map.
  Task<> ImportMap(StoredMap imported, const MoveOptions& options, Progress& progress);

 private:
  Task<> Survey();
  Task<> MakeFirstMap();
  MapPtr KnownMap() const;
  const StoredMap& RequireMap() const;
  Address MeetingPoint(const Address& without_map) const;
  Task<ShardState> ReadShard(Member member);
  Task<> Include(Address server);
  void RequireDifferent(const Address& server, const Address& other) const;
  void RequireNotMember(const Address& server, ShardId except) const;
  Task<std::unique_ptr<Connection>> Dial(const Plan& plan, ShardId shard);

  Loop& loop_;
  const Config& config_;
  LiveServers servers_;
  MapKeeper keeper_;
  bool is_locked_ = false;
  bool is_surveyed_ = false;  // by Lock, for the Read that follows
  // While the shards have no map: the one that they would get, and why they cannot.
  MapPtr proposed_;
  std::optional<DataMisfits> misfit_;
};

}  // namespace keyway
