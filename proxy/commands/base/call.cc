#include "proxy/commands/base/call.h"

namespace keyway {

Placement Call::Place() const {
  Placement placement(topology().pins);
  AddKeys(placement, session.database());
  return placement;
}

void Call::AddKeys(Placement& placement, int database) const {
  std::vector<uint32_t>& positions = services.key_positions;
  positions.clear();
  FindKeys(command, args, positions);
  if (command.rule->place != nullptr) return command.rule->place(args, database, placement);
  for (const uint32_t position : positions) placement.Add(args[position], database);
}

std::string WrongArity(const Command& command) {
  return resp::ErrorReply("ERR wrong number of arguments for '" + command.name + "' command");
}

}  // namespace keyway
