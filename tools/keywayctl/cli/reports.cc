// The commands that only look.

#include <fmt/core.h>

#include "common/base/text.h"
#include "tools/keywayctl/cli/commands.h"
#include "tools/keywayctl/cli/plan_table.h"

namespace keyway::command {
namespace {

constexpr size_t kLongestLineBytes = 1000;

// For text that servers and other admins wrote.
Cell Quoted(std::string_view text) { return Cell::Text(Printable(text, kLongestLineBytes)); }

Table ShardTable(const DeploymentState& state) {
  Table table{"shards",
              {"id", "address", "primary", "slots", "keys", "memory", "max_memory", "ranges",
               "replicas", "failure"}};
  for (const ShardState& shard : state.shards) {
    const SlotSet slots = state.slots.SlotsOf(shard.id);
    const bool up = shard.failure.empty();
    const bool indirect = shard.address.is_sentinel() && shard.primary != Address();
    table.rows.push_back({Cell::Number(shard.id), Cell::Server(shard.address),
                          indirect ? Cell::Server(shard.primary) : Cell(),
                          Cell::Count(static_cast<int64_t>(slots.count())),
                          up ? Cell::Count(shard.TotalKeys()) : Cell(),
                          up ? Cell::Bytes(shard.used_bytes) : Cell(),
                          shard.max_bytes > 0 ? Cell::Bytes(shard.max_bytes) : Cell(),
                          RangesCell(slots), Cell::Servers(shard.replicas), Quoted(shard.failure)});
  }
  return table;
}

Table PinTable(const Pins& pins) {
  Table table{"pins", {"pinned_prefix", "pinned_database", "slot"}};
  for (const Pin& pin : pins.list) {
    table.rows.push_back({pin.database ? Cell() : Cell::Key(pin.prefix),
                          pin.database ? Cell::Number(*pin.database) : Cell(),
                          Cell::Number(pin.slot)});
  }
  return table;
}

Table ProxyTable(const std::vector<ProxyState>& proxies) {
  Table table{"proxies", {"proxy", "epoch", "links"}};
  for (const ProxyState& proxy : proxies) {
    table.rows.push_back({Quoted(proxy.name), Cell::Number(proxy.epoch), Cell::Count(proxy.links)});
  }
  return table;
}

void ShowOpenPlan(Output& output, const DeploymentState& state) {
  if (!state.open_plan) return output.Set("open_plan", {});
  const OpenPlan& plan = *state.open_plan;
  const Cell summary = Quoted(plan.rest.summary);
  const Cell admin = Quoted(plan.admin);
  output.Set("open_plan", summary);
  output.Set("admin", admin);
  output.Set("step", Cell::Text(plan.step));
  output.Print("Open plan: " + summary.text + (admin.is_null() ? "" : ", by " + admin.text) +
               (plan.step.empty() ? "" : "; now " + plan.step));
  ShowPlan(output, state, plan.rest, {});
}

// What is wrong apart from keys.
std::vector<std::string> Faults(const DeploymentState& state) {
  std::vector<std::string> faults = state.faults;
  if (const SlotSet unowned = state.slots.SlotsOf(kNoShard); unowned.any()) {
    faults.push_back("no shard owns slots " + RangesCell(unowned).text);
  }
  for (const ShardState& shard : state.shards) {
    if (shard.failure.empty()) continue;
    faults.push_back(
        fmt::format("shard {} does not answer: {}", shard.id, Quoted(shard.failure).text));
  }
  return faults;
}

void ShowFaults(Output& output, const std::vector<std::string>& faults) {
  output.Set("faults", {faults});
  for (const std::string& fault : faults) output.Print("Fault: " + fault);
}

}  // namespace

Task<> Status(AdminSession& session) {
  co_await session.Read();
  const std::vector<ProxyState> proxies = co_await session.inspector.Proxies();
  const DeploymentState& state = session.state;
  Output& output = session.output;
  output.Set("backend", Cell::Text(state.cluster ? "cluster" : "shards"));
  output.Set("deployment", state.stored ? Cell::Text(state.stored->deployment) : Cell());
  output.Set("epoch", Cell::Number(state.epoch));
  if (state.cluster) {
    output.Print(fmt::format("Cluster, epoch {}\n", state.epoch));
  } else if (!state.stored) {
    output.Print("No map is stored yet. The first will be:\n");
  } else {
    output.Print(fmt::format("Deployment {}, epoch {}\n", state.stored->deployment, state.epoch));
  }
  output.Show(ShardTable(state));
  output.Show(PinTable(state.pins));
  output.Show(ProxyTable(proxies));
  if (proxies.empty()) output.Print("No proxy is connected.");
  ShowOpenPlan(output, state);
  ShowFaults(output, Faults(state));
}

Task<> Locate(AdminSession& session) {
  co_await session.Read();
  const std::string& key = session.arguments.subject;
  const int database = session.arguments.database.value_or(0);
  const Slot slot = session.state.pins.SlotOf(key, database);
  const bool pinned = session.state.pins.Find(key, database) != nullptr;
  const ShardId owner = session.state.slots.OwnerOf(slot);
  if (owner == kNoShard) throw Error(fmt::format("no shard owns slot {}", slot));
  const Address& address = session.state.ShardWith(owner).address;
  Output& output = session.output;
  output.Set("key", Cell::Key(key));
  output.Set("slot", Cell::Number(slot));
  output.Set("pinned", {pinned});
  output.Set("shard", Cell::Number(owner));
  output.Set("address", Cell::Server(address));
  output.Print(fmt::format("slot {}{} on shard {}, {}", slot, pinned ? " (pinned)" : "", owner,
                           address.ToString()));
}

Task<> Check(AdminSession& session) {
  co_await session.Read();
  const DeploymentState& state = session.state;
  std::vector<std::string> faults = Faults(state);
  if (state.open_plan) {
    faults.emplace_back("a plan is open; if its mover has gone, run `keywayctl resume` or `abort`");
  }
  std::vector<std::pair<const ShardState*, Task<ShardAudit>>> audits;
  for (const ShardState& shard : state.shards) {
    if (shard.failure.empty()) audits.emplace_back(&shard, session.inspector.Audit(shard));
  }
  Table strays{"misplaced_examples", {"misplaced_key", "database", "slot", "found_on"}};
  ShardAudit total;
  for (auto& entry : audits) {
    const ShardState* shard = entry.first;
    Task<ShardAudit>& task = entry.second;
    const ShardAudit audit = co_await task;
    total.keys += audit.keys;
    total.strays += audit.strays;
    if (audit.strays == 0) continue;
    faults.push_back(fmt::format("{} holds {} of slots that it does not own",
                                 shard->address.ToString(), FormatCount(audit.strays, "key")));
    AppendStrays(strays, *shard, audit);
  }
  if (total.strays > 0) {
    const DeploymentState now = co_await session.deployment->Read();
    const bool changed = now.epoch != state.epoch || now.slots != state.slots;
    if (changed) throw Error("the map changed during the check; run it again");
  }
  session.output.Set("keys", Cell::Count(total.keys));
  session.output.Set("misplaced_keys", Cell::Count(total.strays));
  session.output.Show(strays);
  ShowFaults(session.output, faults);
  if (!faults.empty()) throw Error("found " + FormatCount(std::ssize(faults), "fault"));
  session.output.Conclude(fmt::format("OK: every slot has one owner, and each of {} is on it.",
                                      FormatCount(total.keys, "key")));
}

Task<> History(AdminSession& session) {
  session.RequirePlain("keeps no history; the proxies log each change that they see");
  co_await session.Read();
  const MapPtr& map = session.state.stored;
  Table table{"history", {"epoch", "time", "admin", "change"}};
  for (const Change& change : map ? map->history : std::vector<Change>()) {
    table.rows.push_back({Cell::Number(change.epoch), Cell::Time(change.unix_seconds),
                          Quoted(change.admin), Quoted(change.what)});
  }
  session.output.Show(table);
  if (table.rows.empty()) session.output.Conclude("No change is on record.");
}

}  // namespace keyway::command
