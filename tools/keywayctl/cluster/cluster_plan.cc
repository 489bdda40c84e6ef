#include "tools/keywayctl/cluster/cluster_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.h"
#include "tools/keywayctl/planner/planner.h"

namespace keyway {
namespace {

constexpr size_t kLongestTextBytes = 500;

// Each fact is a comment of the form "--name value".
std::string ToCode(const ClusterPlan& plan) {
  std::string code = fmt::format("#!lua name={}\n--summary {}\n--admin {}\n", kPlanLibrary,
                                 Printable(plan.summary, kLongestTextBytes), Printable(plan.admin));
  for (const auto& [target, slots] : plan.gains) {
    code += fmt::format("--gain {} {}\n", target, FormatSlots(slots));
  }
  for (const std::string& id : plan.leaving) code += fmt::format("--leave {}\n", id);
  for (const std::string& id : plan.restrained) code += fmt::format("--restrain {}\n", id);
  return code + fmt::format("redis.register_function('{}', function() end)\n", kPlanLibrary);
}

ClusterPlan FromCode(std::string_view code) {
  ClusterPlan plan;
  for (const std::string_view line : Split(code, '\n')) {
    const std::string_view name = line.substr(0, line.find(' '));
    const std::string value(line.substr(line.find(' ') + 1));
    if (name == "--summary") plan.summary = value;
    if (name == "--admin") plan.admin = value;
    if (name == "--leave") plan.leaving.push_back(value);
    if (name == "--restrain") plan.restrained.insert(value);
    if (name != "--gain") continue;
    const std::optional<SlotSet> slots = ParseSlots(value.substr(value.find(' ') + 1));
    if (!slots) throw Error(fmt::format("the function library {} is damaged", kPlanLibrary));
    plan.gains[value.substr(0, value.find(' '))] = *slots;
  }
  return plan;
}

// Sends a request to every primary that answers.
Task<std::vector<Reply>> AskPrimaries(Nodes& nodes, std::string request) {
  std::vector<Future<Reply>> pending;
  for (const Node* node : nodes.Primaries()) {
    if (node->failure.empty()) pending.push_back(node->server().Send(request, false));
  }
  std::vector<Reply> replies;
  for (Future<Reply>& reply : pending) replies.push_back(co_await reply);
  co_return replies;
}

void Append(std::vector<Transfer>& transfers, const Transfer& more) {
  for (Transfer& transfer : transfers) {
    if (transfer.source != more.source || transfer.target != more.target) continue;
    transfer.slots |= more.slots;
    return;
  }
  transfers.push_back(more);
}

}  // namespace

Task<std::optional<ClusterPlan>> LoadPlan(Nodes& nodes) {
  const std::vector<Reply> lists = co_await AskPrimaries(
      nodes, resp::Encode("FUNCTION", "LIST", "WITHCODE", "LIBRARYNAME", kPlanLibrary));
  for (const Reply& list : lists) {
    if (!list.items.empty()) co_return FromCode(list[0].Field("library_code").text);
  }
  co_return std::nullopt;
}

Task<bool> StorePlan(Nodes& nodes, const ClusterPlan& plan) {
  const std::vector<Reply> replies =
      co_await AskPrimaries(nodes, resp::Encode("FUNCTION", "LOAD", "REPLACE", ToCode(plan)));
  co_return !std::ranges::all_of(replies, &Reply::is_error);
}

Task<> ErasePlan(Nodes& nodes) {
  co_await AskPrimaries(nodes, resp::Encode("FUNCTION", "DELETE", kPlanLibrary));
  const std::optional<ClusterPlan> left = co_await LoadPlan(nodes);
  if (left) {
    throw Error(fmt::format("a node refuses to delete the function library {}", kPlanLibrary));
  }
}

std::vector<Transfer> HalfMoved(Nodes& nodes) {
  const SlotMap owners = nodes.Owners();
  std::map<Slot, std::pair<ShardId, ShardId>> routes;
  for (const Node* node : nodes.Primaries()) {
    for (const auto& [slot, other] : node->self.migrating) {
      routes.try_emplace(slot, nodes.ShardOf(*node), nodes.ShardWith(other));
    }
    for (const auto& [slot, other] : node->self.importing) {
      routes[slot] = {owners.OwnerOf(slot), nodes.ShardOf(*node)};
    }
  }
  std::vector<Transfer> transfers;
  for (const auto& [slot, route] : routes) {
    const auto [source, target] = route;
    if (source == kNoShard || target == kNoShard || source == target) continue;
    Append(transfers, {source, target, SlotSet().set(slot)});
  }
  return transfers;
}

std::vector<Transfer> Remaining(Nodes& nodes, const ClusterPlan& plan) {
  std::vector<Transfer> transfers = HalfMoved(nodes);
  SlotSet half_moved;
  for (const Transfer& transfer : transfers) half_moved |= transfer.slots;
  for (const auto& [id, slots] : plan.gains) {
    const ShardId target = nodes.ShardWith(id);
    if (target == kNoShard) continue;
    for (const Transfer& transfer : PlanMove(nodes.Owners(), slots & ~half_moved, target)) {
      Append(transfers, transfer);
    }
  }
  return transfers;
}

}  // namespace keyway
