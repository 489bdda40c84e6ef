// The commands that change something without a plan of moves.

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <iostream>

#include "common/base/text.h"
#include "common/topology/stored_map.h"
#include "tools/keywayctl/adopt/adopter.h"
#include "tools/keywayctl/cli/commands.h"
#include "tools/keywayctl/cli/plan_table.h"
#include "tools/keywayctl/output/progress_printer.h"
#include "tools/keywayctl/plain/plain_deployment.h"

namespace keyway::command {
namespace {

constexpr int kExportIndent = 2;
constexpr const char* kNoPins =
    "has no pins, since its nodes work out each key's slot; use hash tags";
constexpr const char* kNoStoredMap = "keeps its own map, in each node's nodes.conf";

Pin PinOf(const Arguments& arguments) {
  if (arguments.subject.empty() != arguments.database.has_value()) {
    throw UsageError("expected either a key prefix or --db N");
  }
  return {.database = arguments.database, .prefix = arguments.subject};
}

const Pin* FindPin(const Pins& pins, const Pin& like) {
  const auto found = std::ranges::find_if(pins.list, [&](const Pin& pin) {
    return pin.database == like.database && pin.prefix == like.prefix;
  });
  return found == pins.list.end() ? nullptr : &*found;
}

std::string ReadMapText(const std::string& path) {
  std::ifstream file;
  if (!path.empty() && path != "-") {
    file.open(path, std::ios::binary);
    if (!file) throw UsageError("cannot read " + Printable(path));
  }
  std::istream& input = file.is_open() ? file : std::cin;
  std::string text(StoredMap::kMaxTextBytes + 1, '\0');  // one too many is refused later
  input.read(text.data(), std::ssize(text));
  text.resize(input.gcount());
  return text;
}

// Shows what is misplaced on each shard, and returns how many keys that is.
Task<int64_t> PresentAdoption(AdminSession& session) {
  Table table{"misplaced", {"shard", "keys", "est_keys_to_move", "est_bytes", "keeps_slots"}};
  int64_t total = 0;
  for (const ShardState& shard : session.state.shards) {
    const SlotLoads loads = co_await session.inspector.Sample(shard);
    const SlotSet own = session.state.slots.SlotsOf(shard.id);
    const Load load = loads.Sum(~own);
    total += load.keys;
    table.rows.push_back({Cell::Server(shard.address), Cell::Count(shard.TotalKeys()),
                          Cell::Count(load.keys), Cell::Bytes(load.bytes), RangesCell(own)});
  }
  session.output.Show(table);
  session.output.Print("Nothing may write to these servers until this is done.");
  co_return total;
}

}  // namespace

Task<> Adopt(AdminSession& session) {
  session.RequirePlain("keeps every key on its owner: nothing to adopt");
  co_await session.Read();
  const DeploymentState& state = session.state;
  if (state.stored) {
    throw Error(
        "these shards have a map already, so a misplaced key may be stale, and is never "
        "merged; `keywayctl check` lists such keys");
  }
  const int64_t keys = co_await PresentAdoption(session);
  Adopter adopter(session.loop, session.config.access, state, session.arguments.move);
  co_await adopter.Check();
  session.advice = "run `keywayctl adopt` again to finish";
  const bool confirmed = co_await session.Confirm();
  if (!confirmed) co_return;

  ProgressPrinter progress(session.loop, session.output, 0, keys);
  Table examples{"conflict_examples", {"conflicting_key", "database", "slot", "found_on"}};
  int64_t conflicts = 0;
  for (const ShardState& shard : state.shards) {
    progress.Step("moving the misplaced keys of " + shard.address.ToString());
    const ShardAudit left = co_await adopter.Drain(shard, progress);
    conflicts += left.strays;
    AppendStrays(examples, shard, left);
  }
  if (conflicts > 0) {
    progress.Step("these keys are on their owner too:");
    session.output.Show(examples);
    throw Error(
        fmt::format("left {} whose owner has a key of the same name; delete the stale copy "
                    "of each, and run `keywayctl adopt` again",
                    FormatCount(conflicts, "key")));
  }
  progress.Step("storing the first map");
  co_await session.LockAndRead();
  progress.Conclude();
}

Task<> Replace(AdminSession& session) {
  PlainDeployment& shards =
      session.RequirePlain("replaces a lost node by a failover; `keywayctl failover` asks for one");
  const Address server = Address::Parse(session.arguments.target);
  co_await session.LockAndRead();
  const ShardState* shard = co_await session.FindShard(session.arguments.subject);
  session.output.Print(fmt::format(
      "Slots {} go from {} to {}. No key is copied: clients will find what that server holds.",
      RangesCell(session.state.slots.SlotsOf(shard->id)).text, shard->address.ToString(),
      server.ToString()));
  const bool confirmed = co_await session.Confirm();
  if (!confirmed) co_return;
  ProgressPrinter progress(session.loop, session.output);
  co_await shards.Replace(shard->id, server, session.arguments.move, progress);
  session.output.Conclude(fmt::format("Shard {} is now {}.", shard->id, server.ToString()));
}

Task<> Failover(AdminSession& session) {
  co_await session.Read();
  const ShardState* shard =
      co_await session.FindShard(session.arguments.subject, AdminSession::Among::kAllServers);
  if (!session.state.cluster && !shard->address.is_sentinel()) {
    throw UsageError(shard->address.ToString() +
                     " has no sentinel:// address, so there is nobody to ask for a failover");
  }
  session.output.Print(fmt::format("A replica will take over from {}.", shard->address.ToString()));
  const bool confirmed = co_await session.Confirm();
  if (!confirmed) co_return;
  const Address primary = co_await session.deployment->Failover(shard->id);
  session.output.Set("primary", Cell::Server(primary));
  session.output.Conclude(fmt::format("The new primary is {}.", primary.ToString()));
}

Task<> AddPin(AdminSession& session) {
  PlainDeployment& shards = session.RequirePlain(kNoPins);
  Pin pin = PinOf(session.arguments);
  const Slot hashed = HashSlot(pin.database ? std::to_string(*pin.database) : pin.prefix);
  pin.slot = static_cast<Slot>(session.arguments.slot.value_or(hashed));
  co_await session.LockAndRead();
  session.RequireNoOpenPlan();
  if (const Pin* present = FindPin(session.state.pins, pin)) {
    const std::string fact =
        fmt::format("{} is pinned to slot {}", DescribePin(pin), present->slot);
    if (session.arguments.slot && present->slot != pin.slot) throw Error(fact + "; unpin it first");
    session.output.Set("slot", Cell::Count(present->slot));
    session.output.Conclude("Nothing to do: " + fact + '.');
    co_return;
  }
  session.output.Set("slot", Cell::Count(pin.slot));
  session.output.Print(fmt::format("Pinning {} to slot {}.", DescribePin(pin), pin.slot));
  const bool confirmed = co_await session.Confirm(false);
  if (!confirmed) co_return;
  ProgressPrinter progress(session.loop, session.output);
  co_await shards.ChangePin(pin, /*lift=*/false, session.arguments.move, progress);
  session.output.Conclude("Pinned.");
}

Task<> RemovePin(AdminSession& session) {
  PlainDeployment& shards = session.RequirePlain(kNoPins);
  const Pin wanted = PinOf(session.arguments);
  co_await session.LockAndRead();
  session.RequireNoOpenPlan();
  const Pin* pin = FindPin(session.state.pins, wanted);
  if (pin == nullptr) throw Error(DescribePin(wanted) + " is not pinned");
  session.output.Print(fmt::format("Unpinning {} from slot {}.", DescribePin(*pin), pin->slot));
  const bool confirmed = co_await session.Confirm(false);
  if (!confirmed) co_return;
  ProgressPrinter progress(session.loop, session.output);
  co_await shards.ChangePin(*pin, /*lift=*/true, session.arguments.move, progress);
  session.output.Conclude("Unpinned.");
}

Task<> ExportMap(AdminSession& session) {
  session.RequirePlain(kNoStoredMap);
  co_await session.Read();
  session.RequireNoOpenPlan();
  const MapPtr& map = session.state.stored;
  if (!map) throw Error("the shards have no map yet; a proxy makes it when it starts");
  const std::string text = map->ToText(kExportIndent) + '\n';
  const std::string& path = session.arguments.subject;
  if (path.empty() || path == "-") co_return session.output.Dump(text);
  std::ofstream file(path, std::ios::binary);
  file << text << std::flush;
  if (!file) throw Error("cannot write " + Printable(path));
  session.output.Conclude(
      fmt::format("Wrote epoch {} to {}.", session.state.epoch, Printable(path)));
}

Task<> ImportMap(AdminSession& session) {
  PlainDeployment& shards = session.RequirePlain(kNoStoredMap);
  const StoredMap map = StoredMap::Parse(ReadMapText(session.arguments.subject));
  Table table{"shards", {"address", "ranges"}};
  for (const Member& member : map.shards) {
    table.rows.push_back({Cell::Server(member.address), RangesCell(map.slots.SlotsOf(member.id))});
  }
  session.output.Print(fmt::format("To restore: deployment {}, as of epoch {}\n",
                                   Printable(map.deployment), map.epoch));
  session.output.Show(table);
  const bool confirmed = co_await session.Confirm();
  if (!confirmed) co_return;
  ProgressPrinter progress(session.loop, session.output);
  co_await shards.ImportMap(map, session.arguments.move, progress);
  session.output.Conclude("The map is restored.");
}

}  // namespace keyway::command
