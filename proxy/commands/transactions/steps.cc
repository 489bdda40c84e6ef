#include "proxy/commands/transactions/steps.h"

#include "proxy/commands/connection/connection.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {

std::vector<Step> ReadSteps(const Call& exec, const Transaction& transaction) {
  std::vector<Step> steps;
  steps.reserve(transaction.commands.size());
  std::string_view rest = transaction.requests;
  for (const Command* command : transaction.commands) {
    const int database =
        steps.empty() ? exec.session.database() : DatabaseAfter(exec.topology(), steps.back());
    const char* start = rest.data();
    std::vector<std::string_view> args = TakeRequest(rest);
    steps.push_back({command, std::move(args), Frame({start, rest.data()}), database});
  }
  return steps;
}

int DatabaseAfter(const Topology& topology, const Step& step) {
  const bool selects = step.selects() && CheckDatabase(topology, step.args[1]).empty();
  return selects ? *ParseNumber<int>(step.args[1]) : step.database;
}

Placement PlaceSteps(const Call& exec, Steps steps) {
  Placement placement(exec.topology().pins);
  for (const Step& step : steps) {
    if (step.is_sent()) step.AsCall(exec).AddKeys(placement, step.database);
  }
  return placement;
}

Slot SlotOfSteps(const Call& exec, Steps steps) {
  if (const std::optional<Slot> slot = PlaceSteps(exec, steps).slot()) return *slot;
  const auto publish = std::ranges::find_if(steps, &Step::publishes);
  return publish != steps.end() ? HashSlot(publish->args[1]) : AnySlot(exec);
}

MultiBlock EncodeSteps(Steps steps) {
  MultiBlock block;
  for (const Step& step : steps) {
    if (step.is_sent()) block.Add(step.wire.bytes);
  }
  return block;
}

}  // namespace keyway
