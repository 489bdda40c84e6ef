#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/keywayctl/copy/key_scanner.h"
#include "tools/keywayctl/plain/live_servers.h"
#include "tools/keywayctl/plain/map_keeper.h"

namespace keyway {

// Changes of the map that move no key. The keeper has surveyed the shards.
class MapEdits {
 public:
  MapEdits(LiveServers& servers, MapKeeper& keeper, const MoveOptions& options, Progress& progress)
      : servers_(servers), keeper_(keeper), options_(options), progress_(progress) {}

  Task<> ChangePin(Pin pin, bool lift);
  // The keeper has included `server`.
  Task<> Replace(ShardId shard, Address server);
  // The keeper has included the shards of `imported`.
  Task<> Import(StoredMap imported);

 private:
  Task<std::optional<std::string>> FindKey(Address server, KeyFilter test);
  Task<> RequireNoKeyMatches(Pin pin);
  Task<> RequireKeysOnOwners(MapPtr map, std::vector<Address> servers);
  Task<std::optional<std::string>> FindProxy();
  Task<> RequireSafeToReroute(MapPtr map, std::vector<Address> servers);
  Task<> RequireNothingHidden(Address old_server, Address new_server);
  Task<> SpreadAndFence();

  const StoredMap& map() const { return *keeper_.map(); }

  LiveServers& servers_;
  MapKeeper& keeper_;
  const MoveOptions& options_;
  Progress& progress_;
};

}  // namespace keyway
