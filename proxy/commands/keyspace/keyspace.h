#pragma once

#include <string>
#include <string_view>

#include "proxy/commands/base/call.h"

namespace keyway {

// Whether a key that a shard has, given as an encoded string, counts. During a move between plain
// shards it may exist twice. A cluster node shows only the keys that it serves.
bool Counts(const Call& call, const Topology& topology, ShardId shard, std::string_view key);

// No redirect tells of a cluster's new node when a command has no key, so this asks.
Task<> RefreshCluster(Context& context);

// One step of a scan, which advances `cursor`. Returns an array of keys, or an error.
Task<std::string> ScanBatch(const Call& call, uint64_t& cursor, Args options);

}  // namespace keyway
