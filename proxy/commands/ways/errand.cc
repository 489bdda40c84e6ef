#include "proxy/commands/ways/ways.h"

namespace keyway {

// Copies the request, since the client's input moves on.
Task<> StartErrand(const Call& original, Errand errand) {
  const std::string bytes(original.wire.bytes);
  const Frame wire(bytes);
  std::string_view rest = bytes;
  const std::vector<std::string_view> args = TakeRequest(rest);
  const Call call{original.services, original.session, original.command, args, wire};
  Session& session = call.session;
  session.only_link = nullptr;
  const uint32_t tag = session.Expect(call.command);
  const std::string reply = co_await errand(call);
  session.blocked = false;
  call.context().ReadClock();
  session.OnReply(tag, Frame(reply));
}

Outcome AnswerLocally(const Call& call) {
  Task<std::string> errand = call.command.rule->errand(call);
  Require(!errand.running(), "a local command does not suspend");
  return call.Answer(errand.await_resume());
}

Outcome RunErrand(const Call& call) { return RunThisErrand(call, call.command.rule->errand); }

Outcome RunThisErrand(const Call& call, Errand errand) {
  if (call.session.unanswered > 0) return Outcome::kWait;
  call.session.errand = StartErrand(call, errand);
  return Outcome::kTaken;
}

Outcome Refuse(const Call& call) { return call.Answer(Refusal(call.command)); }

std::string Refusal(const Command& command) {
  return resp::ErrorReply("ERR '" + command.name +
                          "' is not supported through Keyway: " + std::string(command.rule->note));
}

}  // namespace keyway
