#include "proxy/commands/dispatch.h"

#include <spdlog/spdlog.h>

#include "proxy/commands/base/call.h"
#include "proxy/commands/transactions/transaction.h"

namespace keyway {
namespace {

constexpr size_t kQuotedBytes = 128;

// As much of an argument as Redis's printf shows.
std::string Quoted(std::string_view text, size_t max_bytes) {
  return "'" + std::string(text.substr(0, std::min(text.find('\0'), max_bytes))) + "'";
}

std::string UnknownCommand(Args args) {
  std::string shown;
  for (size_t i = 1; i < args.size() && shown.size() < kQuotedBytes; ++i) {
    shown += Quoted(args[i], kQuotedBytes - shown.size()) + ' ';
  }
  return resp::ErrorReply("ERR unknown command " + Quoted(args[0], kQuotedBytes) +
                          ", with args beginning with: " + shown);
}

std::string UnknownSubcommand(Args args) {
  return resp::ErrorReply("ERR unknown subcommand " + Quoted(args[1], kQuotedBytes) + ". Try " +
                          ToUpper(args[0]) + " HELP.");
}

bool RunsWhileSubscribed(const Command& command) {
  return command.name.ends_with("subscribe") || command.name == "ping" || command.name == "quit" ||
         command.name == "reset";
}

// Answers a request that will not run, which dooms the transaction that it is part of.
Outcome Reject(const Call& call, std::string_view error) {
  Session& session = call.session;
  if (call.command.name == "exec") {
    session.EndTransaction();
    const std::string_view cause = error.substr(error.starts_with("-ERR ") ? 5 : 1);
    return call.Answer(Discarded(cause.substr(0, cause.size() - 2)));
  }
  if (session.transaction) *session.transaction = {.aborted = true};
  return call.Answer(error);
}

Task<> AskForRights(Services& services, Session& session, Args args) {
  session.denial = co_await services.logins.Denial(session.user, args);
  session.Wake();
}

Outcome RunChecked(const Call& call) {
  Session& session = call.session;
  const Command& command = call.command;
  if (session.subscription_change.running() && !command.name.ends_with("subscribe"))
    return Outcome::kWait;
  if (!command.Accepts(call.args.size())) return Reject(call, WrongArity(command));
  if (command.needs_login && !session.user) {
    return Reject(call, "-NOAUTH Authentication required.\r\n");
  }
  if (command.needs_login && command.needs_rights && session.user->restricted &&
      (session.transaction || !command.rule->checked_by_shard)) {
    if (!session.denial) session.errand = AskForRights(call.services, session, call.args);
    if (!session.denial) return Outcome::kWait;
    if (!session.denial->empty()) return Reject(call, *session.denial);
  }
  if (session.subscriptions && session.protocol() == Protocol::kResp2 &&
      !RunsWhileSubscribed(command)) {
    return Reject(call, resp::ErrorReply("ERR Can't execute '" + command.name +
                                         "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT "
                                         "/ RESET are allowed in this context"));
  }
  if (session.transaction && command.no_multi && command.rule->in_multi == InMulti::kNow) {
    return Reject(call, resp::ErrorReply("ERR Command '" + command.name +
                                         "' not allowed inside a transaction"));
  }
  if (session.transaction && command.rule->in_multi != InMulti::kNow) return Enqueue(call);
  return command.rule->way(call);
}

// A web page can make a browser send commands to a local port, but not without these words.
bool LooksLikeHttp(std::string_view name) { return IsWord(name, "post") || IsWord(name, "host:"); }

[[gnu::noinline]] Outcome DispatchCarefully(Services& services, Session& session, Args args,
                                            const Frame& wire, const Command* command) {
  const Call unknown{services, session, services.table().unknown(), args, wire};
  if (command == nullptr && LooksLikeHttp(args[0])) {
    spdlog::warn("Closing client {}: it sent an HTTP request, which may be an attack.",
                 session.stream().PeerName());
    session.Finish();
    return Outcome::kTaken;
  }
  if (!session.user) {
    if (!services.context.topology->not_ready.empty()) {
      return unknown.WaitOrFail(services.router.AwaitTopology(session));
    }
    session.user = services.logins.Anonymous();
    Profile profile = session.profile();
    if (session.user) profile.credentials = session.user->credentials;
    services.SetProfile(session, profile, session.replica_links != nullptr);
  }
  if (command == nullptr) return Reject(unknown, UnknownCommand(args));
  if (!command->subcommands.empty() && args.size() > 1) {
    command = CommandTable::FindSubcommand(*command, args[1]);
    if (command == nullptr) return Reject(unknown, UnknownSubcommand(args));
  }
  const Outcome outcome = RunChecked({services, session, *command, args, wire});
  if (outcome == Outcome::kTaken) session.denial.reset();
  return outcome;
}

}  // namespace

Outcome Dispatch(Services& services, Session& session, Args args, const Frame& wire) {
  const Command* command = services.table().Find(args[0]);
  if (command != nullptr && command->subcommands.empty() && command->Accepts(args.size()) &&
      session.user && !session.user->restricted && !session.denial && !session.transaction &&
      !session.subscriptions && !session.subscription_change.running()) {
    return command->rule->way({services, session, *command, args, wire});
  }
  return DispatchCarefully(services, session, args, wire, command);
}

}  // namespace keyway
