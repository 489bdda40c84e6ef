#include "tools/keywayctl/copy/checks.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "common/base/text.h"
#include "common/topology/peers.h"
#include "common/topology/server_info.h"
#include "tools/keywayctl/copy/ends.h"
#include "tools/keywayctl/copy/key_scanner.h"
#include "tools/keywayctl/copy/payload.h"

namespace keyway {
namespace {

// A client that has been quiet for longer is taken to have stopped writing.
constexpr std::chrono::seconds kLately{60};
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
  co_await CheckPayloads(source, target);
  co_await CheckModules(source, target);
  const KeyCounts in_use = co_await CountKeys(source);
  Ends ends{source, target};
  if (!in_use.empty()) co_await ends.RequireDatabase(in_use.rbegin()->first);
}

Task<> CheckNoKeys(Connection& target, SlotSet slots, Pins pins, const StopRequest& stop) {
  const std::optional<KeyBatch> batch = co_await FindKeys(target, InSlots(slots, pins), stop);
  if (!batch) co_return;
  const std::string& key = batch->keys[0];
  throw Error(fmt::format(
      "{} holds keys of its own in the slots that it would get, such as \"{}\" (database {}, slot "
      "{}); delete them, or see `keywayctl check`",
      target.address().ToString(), Printable(key), batch->database,
      pins.SlotOf(key, batch->database)));
}

void CheckRoom(const ShardState& target, int64_t bytes) {
  const int64_t needed = target.used_bytes + bytes;
  if (target.max_bytes == 0 || needed <= target.max_bytes - target.max_bytes / 4) return;
  const auto mebibytes = [](int64_t count) { return static_cast<double>(count) / (1 << 20); };
  throw Error(fmt::format(
      "{} would keep less than 25% of its maxmemory free (about {:.1f} of {:.1f} MiB in use); "
      "raise maxmemory, or pass --allow-low-memory",
      target.address.ToString(), mebibytes(needed), mebibytes(target.max_bytes)));
}

Task<> CheckNoDirectWriters(Connection& source) {
  const std::vector<Peer> peers = co_await ListPeers(source);
  std::map<std::string, std::string> address_by_command;
  for (const Peer& peer : peers) {
    if (peer.name.starts_with(kOwnNamePrefix) || (!peer.blocked && peer.idle > kLately)) continue;
    address_by_command.emplace(peer.last_command, peer.address);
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
