#pragma once

#include "tools/keywayctl/plain/map_keeper.h"

namespace keyway {

// Throws Error, saying who is doing what, if another admin connected earlier and is alive. One who
// is frozen does not count. This only spares admins from thwarting each other: it is the map's
// compare-and-set that keeps the data safe.
Task<> RequireNoOtherAdmin(Servers& servers, const MapKeeper& keeper, Address server);

}  // namespace keyway
