#include "tools/keywayctl/copy/checks.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "common/base/text.h"
#include "tools/keywayctl/copy/ends.h"
#include "tools/keywayctl/copy/key_scanner.h"
#include "tools/keywayctl/copy/payload.h"

namespace keyway {
namespace {

constexpr size_t kSampleKeys = 10'000;
// A client that has been quiet for longer is taken to have stopped writing.
constexpr int64_t kLatelySeconds = 60;
constexpr std::string_view kOwnNamePrefix = "keyway";

std::string Describe(const Connection& server) {
  return fmt::format("{} ({} {})", server.address().ToString(), server.hello().Field("server").text,
                     server.hello().Field("version").text);
}

// FUNCTION DUMP gives a payload without a write to the source. RESTORE with an expiry in the past
// is checked like any write, and stores nothing.
Task<> CheckPayloads(Connection& source, Connection& target) {
  const Reply functions = co_await source.Call("FUNCTION", "DUMP");
  std::string payload;
  AppendStringPayload(payload, "", PayloadVersion(functions.text));
  const Reply restored = co_await target.Try("RESTORE", kPartialKeyPrefix, 1, payload, "ABSTTL");
  if (!restored.is_error()) co_return;
  if (restored.text.find("payload version") != std::string::npos) {
    throw Error(
        fmt::format("{} cannot read the DUMP payloads of {}; use the same kind of server, "
                    "as new or newer",
                    Describe(target), Describe(source)));
  }
  throw Error(fmt::format("{} refuses writes: {}", target.address().ToString(), restored.text));
}

Task<> CheckModules(Connection& source, Connection& target) {
  const Reply needed = co_await source.Try("MODULE", "LIST");
  const Reply loaded = co_await target.Try("MODULE", "LIST");
  if (loaded.is_error()) co_return;    // providers hide it; RESTORE will tell
  std::set<std::string> names{"lua"};  // Valkey's script engine, which defines no type
  for (const Reply& module : loaded.items) names.insert(module.Field("name").text);
  for (const Reply& module : needed.items) {
    const std::string& name = module.Field("name").text;
    if (names.contains(name)) continue;
    throw Error(fmt::format("{} lacks the module {}, so it cannot read all payloads of {}",
                            target.address().ToString(), Printable(name),
                            source.address().ToString()));
  }
}

Task<ShardState> ReadState(Connection& server) {
  const Reply info = co_await server.Call("INFO", "memory", "keyspace");
  ShardState state{.address = server.address()};
  state.ReadInfo(info.text);
  co_return state;
}

Task<bool> Writes(Connection& server, std::string command) {
  for (const std::string_view opaque : {"eval", "evalsha", "fcall", "exec"}) {
    if (command == opaque) co_return true;
  }
  if (command.starts_with("function|")) co_return false;  // libraries are copied at the hold
  const Reply described = co_await server.Call("COMMAND", "INFO", command);
  if (described[0].is_nil()) co_return false;
  for (const Reply& flag : described[0][2].items) {
    if (flag.text == "write") co_return true;
  }
  co_return false;
}

}  // namespace

Task<> CheckTarget(Connection& source, Connection& target) {
  const std::string name = target.address().ToString();
  const Reply info = co_await target.Call("INFO", "replication", "cluster");
  if (InfoNumber(info, "cluster_enabled") != 0) {
    throw Error(name + " is in cluster mode; a shard must be a plain server");
  }
  if (InfoField(info.text, "role") != "master") {
    throw Error(name + " is a replica; a shard must be a primary");
  }
  co_await CheckPayloads(source, target);
  co_await CheckModules(source, target);
  const std::map<int, uint64_t> in_use = co_await CountKeys(source);
  Ends ends{source, target};
  if (!in_use.empty()) co_await ends.RequireDatabase(in_use.rbegin()->first);
  co_await target.Call("SELECT", 0);
}

Task<> CheckNoKeys(Connection& target, SlotSet slots, Pins pins) {
  KeyScanner scanner(target, InSlots(slots, pins));
  std::optional<KeyBatch> batch;
  do {
    batch = co_await scanner.Next();
  } while (batch && batch->keys.empty());
  co_await target.Call("SELECT", 0);
  if (!batch) co_return;
  const std::string& key = batch->keys[0];
  throw Error(fmt::format(
      "{} holds keys of its own in the slots that it would get, such as \"{}\" (database {}, slot "
      "{}); delete them, or see `keywayctl check`",
      target.address().ToString(), Printable(key), batch->database,
      pins.SlotOf(key, batch->database)));
}

Task<uint64_t> EstimateBytes(Connection& source, SlotSet slots, Pins pins) {
  KeyScanner scanner(source);
  uint64_t sampled_bytes = 0;
  uint64_t moving_bytes = 0;
  std::optional<KeyBatch> batch;
  while (scanner.listed() < kSampleKeys) {
    batch = co_await scanner.Next();
    if (!batch) break;
    Batch request(batch->database);
    for (const std::string& key : batch->keys) request.Add("MEMORY", "USAGE", key);
    Replies replies = co_await request.Call(source);
    for (const std::string& key : batch->keys) {
      const int64_t bytes = IntegerIn(replies.Next(), 0);
      sampled_bytes += bytes;
      if (slots[pins.SlotOf(key, batch->database)]) moving_bytes += bytes;
    }
  }
  co_await source.Call("SELECT", 0);
  if (!batch || moving_bytes == 0) co_return moving_bytes;
  const ShardState state = co_await ReadState(source);
  const double share = static_cast<double>(moving_bytes) / static_cast<double>(sampled_bytes);
  co_return static_cast<uint64_t>(share * static_cast<double>(state.data_bytes));
}

void CheckRoom(const ShardState& target, uint64_t bytes) {
  const int64_t needed = target.used_bytes + static_cast<int64_t>(bytes);
  if (target.max_bytes == 0 || needed <= target.max_bytes - target.max_bytes / 4) return;
  const auto mebibytes = [](int64_t count) { return static_cast<double>(count) / (1 << 20); };
  throw Error(fmt::format(
      "{} would keep less than 25% of its maxmemory free (about {:.1f} of {:.1f} MiB in use); "
      "raise maxmemory, or pass --allow-low-memory",
      target.address.ToString(), mebibytes(needed), mebibytes(target.max_bytes)));
}

Task<> CheckRoom(Connection& target, uint64_t bytes) {
  const ShardState state = co_await ReadState(target);
  CheckRoom(state, bytes);
}

Task<> CheckNoDirectWriters(Connection& source) {
  const Reply clients = co_await source.Call("CLIENT", "LIST", "TYPE", "normal");
  std::map<std::string, std::string> address_by_command;
  for (const std::string_view client : Split(clients.text, '\n')) {
    if (PairField(client, "name").starts_with(kOwnNamePrefix)) continue;
    const bool blocked = PairField(client, "flags").find('b') != std::string_view::npos;
    if (!blocked && ParseNumber(PairField(client, "idle")).value_or(0) > kLatelySeconds) continue;
    address_by_command.emplace(PairField(client, "cmd"), PairField(client, "addr"));
  }
  for (const auto& [command, address] : address_by_command) {
    const bool writes = co_await Writes(source, command);
    if (!writes) continue;
    throw Error(fmt::format(
        "the client at {} writes to {} around the proxy (its last command was {}), and such "
        "writes can be lost in a move; point it at Keyway, or pass --allow-direct-clients",
        Printable(address), source.address().ToString(), Printable(ToUpper(command))));
  }
}

}  // namespace keyway
