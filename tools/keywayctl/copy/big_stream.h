#pragma once

#include "tools/keywayctl/copy/partial_key.h"

namespace keyway {

// Builds a stream with its groups and pending entries. Clears the result's `in_pieces` if commands
// cannot rebuild it.
Task<> CopyStream(PartialKey& copy);

}  // namespace keyway
