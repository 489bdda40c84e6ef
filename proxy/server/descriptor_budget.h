#pragma once

#include <cstddef>

#include "common/config/config.h"

namespace keyway {

// Lifts the soft limit on open descriptors to the hard one, and returns it.
size_t RaiseDescriptorLimit();

// The config's limits on clients and private links, lowered so that with `descriptors` in all they
// leave enough for the shared links to `servers` servers, and for the process itself.
Limits FitLimits(const Config& config, size_t descriptors, size_t servers);

}  // namespace keyway
