#pragma once

#include "common/config/load.h"

namespace keyway {

// Reads `source` again. Settings that only a restart can change are logged, and keep their running
// values. Throws UsageError.
Config ReloadConfig(ConfigSource source, const Config& running);

void LogChanges(const Config& before, const Config& after);

}  // namespace keyway
