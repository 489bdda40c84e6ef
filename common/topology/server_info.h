#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/net/connection.h"

namespace keyway {

// What a server tells of itself. `info` is the text of INFO, with the section in question.

// Such as {7, 0, 15}. They compare as the versions do.
std::vector<int> VersionNumbers(std::string_view version);

// Throws UsageError if the server is older than Redis 7.0 or Valkey 7.2.
void RequireSupportedVersion(const Connection& server);

// The value of a setting, or "" where CONFIG is not allowed. `name` must outlive the task.
Task<std::string> ReadSetting(Connection& server, std::string_view name);

// 0 if there is no such field.
int64_t InfoNumber(std::string_view info, std::string_view name);

// The number of keys in each database that has any.
using KeyCounts = std::map<int, int64_t>;
KeyCounts KeyCountsIn(std::string_view info);
Task<KeyCounts> CountKeys(Connection& server);

// For each connected replica, pairs such as "ip=10.0.0.2,port=6379,state=online,offset=14,lag=0".
std::vector<std::string_view> ReplicaLines(std::string_view info);

// What the slowest connected replica has not acknowledged.
int64_t ReplicationLagBytes(std::string_view info);

// The replicas that are in step with `primary`.
std::vector<Address> OnlineReplicas(std::string_view info, const Address& primary);

}  // namespace keyway
