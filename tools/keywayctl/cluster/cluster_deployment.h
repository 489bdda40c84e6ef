#pragma once

#include <memory>

#include "tools/keywayctl/base/deployment.h"

namespace keyway {

// keywayctl's view of a Redis or Valkey Cluster. The loop and the config must outlive it.
std::unique_ptr<Deployment> OpenCluster(Loop& loop, const Config& config);

}  // namespace keyway
