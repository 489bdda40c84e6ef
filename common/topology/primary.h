#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/config/config.h"
#include "common/net/connection.h"
#include "common/topology/stored_map.h"

namespace keyway {

// A connection to a plain shard's primary, and the server process at its other end.
struct Primary {
  // Asks Sentinel first if the address says so. Throws UsageError if the server is too old or is no
  // plain server, and Error if it is a replica or cannot be reached.
  static Task<Primary> Open(Loop& loop, Address address, const Config& config, std::string name,
                            Protocol protocol = Protocol::kResp2);

  Address address;  // as it was given
  std::shared_ptr<Connection> connection;
  std::string run_id;
};

// Several servers hold data, and an even split would hide some of it.
class DataMisfits : public UsageError {
 public:
  DataMisfits(const std::string& message, MapPtr map)
      : UsageError(message), even_split(std::move(map)) {}

  MapPtr even_split;
};

// Works out the first map of servers that have none: an even split, unless only one of them holds
// data, which then owns every slot. Throws DataMisfits.
Task<MapPtr> ProposeFirstMap(std::vector<Primary> servers, std::string admin);

// Gives every server the function libraries of the others. Then stores a first map on one of them,
// unless someone else has been quicker. Either way the next reader finds a map there, and passes it
// on.
Task<> StoreFirstMap(std::vector<Primary> servers, MapPtr map);

}  // namespace keyway
