#include "tools/keywayctl/cli/plan_table.h"

#include <algorithm>

namespace keyway {
namespace {

constexpr size_t kWidestRanges = 40;

void ShowServers(Output& output, const std::string& name, std::string_view label,
                 const std::vector<Address>& servers) {
  const Cell cell = Cell::Servers(servers);
  output.Set(name, cell);
  if (!servers.empty()) output.Print(std::string(label) + cell.text);
}

}  // namespace

Cell RangesCell(const SlotSet& slots) {
  Cell cell = Cell::Text(FormatSlots(slots));
  if (cell.text.size() > kWidestRanges) {
    cell.text.replace(cell.text.rfind(',', kWidestRanges), std::string::npos, ",...");
  }
  return cell;
}

int CountSlots(const Plan& plan) {
  size_t count = 0;
  for (const Transfer& transfer : plan.transfers) count += transfer.slots.count();
  return static_cast<int>(count);
}

void AppendStrays(Table& table, const ShardState& shard, const ShardAudit& audit) {
  for (const StrayKey& stray : audit.examples) {
    table.rows.push_back({Cell::Key(stray.key), Cell::Number(stray.database),
                          Cell::Number(stray.slot), Cell::Server(shard.address)});
  }
}

void ShowPlan(Output& output, const DeploymentState& state, const Plan& plan,
              std::span<const Load> estimates) {
  const auto address_of = [&](ShardId id) { return state.ShardWith(id, plan).address; };
  std::vector<Address> joining;
  std::vector<Address> replicas;
  for (const ShardState& shard : plan.joining) {
    joining.push_back(shard.address);
    replicas.insert(replicas.end(), shard.replicas.begin(), shard.replicas.end());
  }
  std::vector<Address> leaving(plan.leaving.size());
  std::ranges::transform(plan.leaving, leaving.begin(), address_of);
  ShowServers(output, "joining", "Joining: ", joining);
  ShowServers(output, "joining_replicas", "With replicas: ", replicas);
  ShowServers(output, "leaving", "Leaving: ", leaving);

  Table table{"transfers", {"from", "to", "slots", "est_keys", "est_bytes", "ranges"}};
  for (size_t i = 0; i < plan.transfers.size(); ++i) {
    const Transfer& transfer = plan.transfers[i];
    table.rows.push_back(
        {Cell::Server(address_of(transfer.source)), Cell::Server(address_of(transfer.target)),
         Cell::Count(static_cast<int64_t>(transfer.slots.count())),
         estimates.empty() ? Cell() : Cell::Count(estimates[i].keys),
         estimates.empty() ? Cell() : Cell::Bytes(estimates[i].bytes), RangesCell(transfer.slots)});
  }
  output.Show(table);
}

}  // namespace keyway
