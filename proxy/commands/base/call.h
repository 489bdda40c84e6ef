#pragma once

#include <string>
#include <string_view>

#include "proxy/commands/base/keys.h"
#include "proxy/commands/base/services.h"

namespace keyway {

// One request on its way through a worker. An errand's call stays valid until the errand ends; any
// other, only until its way returns.
struct Call {
  Context& context() const { return services.context; }
  Router& router() const { return services.router; }
  // The current topology, which a coroutine must ask for again after each suspension.
  const Topology& topology() const { return *services.context.topology; }

  Outcome Answer(std::string_view reply) const {
    session.OnReply(session.Expect(command), reply);
    return Outcome::kTaken;
  }
  // For a route that has no link.
  Outcome WaitOrFail(const Route& route) const {
    return route.failure.empty() ? Outcome::kWait : Answer(route.failure);
  }
  // Where the command's keys lie. Leaves their positions in Services::key_positions.
  Placement Place() const;
  // Adds them to those of other commands, as if `database` were selected.
  void AddKeys(Placement& placement, int database) const;

  Services& services;
  Session& session;
  const Command& command;
  Args args;
  const Frame& wire;
};

// Error replies in Redis's words.
inline constexpr std::string_view kSyntaxError = "-ERR syntax error\r\n";
inline constexpr std::string_view kNotAnInteger =
    "-ERR value is not an integer or out of range\r\n";
std::string WrongArity(const Command& command);

}  // namespace keyway
