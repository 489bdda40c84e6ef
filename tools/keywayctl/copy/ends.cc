#include "tools/keywayctl/copy/ends.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/topology/server_info.h"
#include "common/topology/topology.h"

namespace keyway {
namespace {

static_assert(kPartialKeyPrefix.starts_with(kReservedPrefix));

constexpr int kClockReadings = 5;
// Clocks this close count as equal, so that expiry times stay the same to the millisecond.
constexpr int64_t kClockToleranceMicroseconds = 20'000;
// What a request may hold besides its one large argument.
constexpr uint64_t kRequestSlackBytes = 128 << 10;

// Each reading of the target's clock falls between two of the source's, which bounds the offset.
Task<int64_t> MeasureClockOffset(Connection& source, Connection& target) {
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
  Reply before = co_await source.Call("TIME");
  for (int i = 0; i < kClockReadings; ++i) {
    const Reply there = co_await target.Call("TIME");
    Reply after = co_await source.Call("TIME");
    least = std::max(least, UnixMicroseconds(there) - UnixMicroseconds(after));
    most = std::min(most, UnixMicroseconds(there) - UnixMicroseconds(before));
    if (least <= 0 && most >= 0 && most - least < kClockToleranceMicroseconds) co_return 0;
    before = std::move(after);
  }
  if (least <= kClockToleranceMicroseconds && most >= -kClockToleranceMicroseconds) co_return 0;
  co_return (least + most) / 2 / 1000;
}

}  // namespace

Task<> Ends::Survey() {
  clock_offset_ms = co_await MeasureClockOffset(source, target);

  const Reply memory = co_await source.Call("INFO", "memory");
  if (InfoField(memory.text, "maxmemory_policy").ends_with("lfu")) age = "FREQ";
  const Reply durability = co_await target.Call("INFO", "replication", "persistence");
  replicas = ReplicaLines(durability.text).size();
  appends_to_file = InfoNumber(durability.text, "aof_enabled") != 0;

  // Keeps the copy from making keys look used. Redis 7.0 refuses it.
  co_await source.Try("CLIENT", "NO-TOUCH", "ON");
  co_await target.Try("CLIENT", "NO-TOUCH", "ON");

  const std::string bulk = co_await ReadSetting(target, "proto-max-bulk-len");
  const std::string request = co_await ReadSetting(target, "client-query-buffer-limit");
  const ServerFacts usual;
  max_argument_bytes = std::min(
      ParseNumber<uint64_t>(bulk).value_or(usual.max_bulk_bytes),
      ParseNumber<uint64_t>(request).value_or(usual.max_request_bytes) - kRequestSlackBytes);
}

Task<> Ends::RequireDatabase(int database) {
  if (databases.contains(database)) co_return;
  const Reply selected = co_await target.Try("SELECT", database);
  if (selected.is_error()) {
    throw Error(fmt::format(
        "{} has keys in database {}, which {} lacks; raise its `databases` ({})",
        source.address().ToString(), database, target.address().ToString(), selected.text));
  }
  databases.insert(database);
}

int64_t Ends::OnTarget(int64_t time) const {
  if (clock_offset_ms > 0 && time > INT64_MAX - clock_offset_ms) return INT64_MAX;
  return std::max<int64_t>(1, time + clock_offset_ms);
}

uint64_t Pace::Limit(uint64_t wanted) const {
  return throttle != nullptr ? std::min(wanted, throttle->burst()) : wanted;
}

Task<> Pace::Spend(uint64_t bytes) const {
  if (progress != nullptr) progress->Copied(0, static_cast<int64_t>(bytes));
  if (throttle != nullptr) co_await throttle->Spend(bytes);
}

int64_t UnixMicroseconds(const Reply& time) {
  return ParseNumber(time[0].text).value_or(0) * 1'000'000 + ParseNumber(time[1].text).value_or(0);
}

}  // namespace keyway
