// Commands about the client's own connection. None of them may reach a shared link.

#include "proxy/commands/connection/connection.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

constexpr std::string_view kHelloNeedsLogin =
    "-NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO AUTH "
    "<user> <pass> option can be used to authenticate the client and select the RESP protocol "
    "version at the same time\r\n";

Task<std::string> LogIn(const Call& call, Args arguments) {
  std::string reply = co_await call.services.logins.LogIn(arguments, call.session.user);
  if (IsError(reply)) co_return reply;
  Profile profile = call.session.profile();
  profile.credentials = call.session.user->credentials;
  call.services.SetProfile(call.session, profile);
  co_return reply;
}

Task<std::string> Auth(const Call& call) { return LogIn(call, call.args.subspan(1)); }

std::string Greeting(const Call& call) {
  const ServerFacts& facts = call.topology().facts;
  const Protocol protocol = call.session.protocol();
  using resp::Bulk;
  // Valkey's own version is not known here, and the one that is known is that of the Redis it
  // mimics.
  return resp::MapHeader(protocol, 7) + Bulk("server") + Bulk("redis") + Bulk("version") +
         Bulk(facts.version) + Bulk("proto") + resp::Integer(static_cast<int>(protocol)) +
         Bulk("id") + resp::Integer(static_cast<int64_t>(call.session.id)) + Bulk("mode") +
         Bulk("standalone") + Bulk("role") + Bulk("master") + Bulk("modules") + "*0\r\n";
}

Task<std::string> Hello(const Call& call) {
  const Args args = call.args;
  std::optional<int64_t> version = static_cast<int>(call.session.protocol());
  if (args.size() > 1) version = ParseRedisInteger(args[1]);
  if (!version) co_return "-ERR Protocol version is not an integer or out of range\r\n";
  if (*version != 2 && *version != 3) co_return "-NOPROTO unsupported protocol version\r\n";

  Args login;
  std::optional<std::string_view> name;
  for (size_t i = 2; i < args.size(); ++i) {
    if (IsWord(args[i], "auth") && i + 2 < args.size()) {
      login = args.subspan(i + 1, 2);
      i += 2;
    } else if (IsWord(args[i], "setname") && i + 1 < args.size()) {
      name = args[++i];
      if (!IsValidClientName(*name)) co_return std::string(kInvalidClientName);
    } else {
      co_return resp::ErrorReply("ERR Syntax error in HELLO option '" + std::string(args[i]) + "'");
    }
  }
  if (!login.empty()) {
    std::string reply = co_await LogIn(call, login);
    if (IsError(reply)) co_return reply;
  }
  if (!call.session.user) co_return std::string(kHelloNeedsLogin);
  if (name) call.session.name = *name;
  Profile profile = call.session.profile();
  profile.protocol = static_cast<Protocol>(*version);
  call.services.SetProfile(call.session, profile);
  co_return Greeting(call);
}

Task<std::string> Select(const Call& call) {
  const std::string error = CheckDatabase(call.topology(), call.args[1]);
  if (!error.empty()) co_return error;
  SelectDatabase(call, *ParseNumber<int>(call.args[1]));
  co_return std::string(resp::kOk);
}

template <bool kFromReplicas>
Task<std::string> ChooseReads(const Call& call) {
  call.services.SetProfile(call.session, call.session.profile(), kFromReplicas);
  co_return std::string(resp::kOk);
}

Task<std::string> Reset(const Call& call) {
  Session& session = call.session;
  call.services.Release(session);
  session.name.clear();
  session.user = nullptr;
  call.services.SetProfile(session, {}, session.on_reader_endpoint);
  co_return "+RESET\r\n";
}

Task<std::string> Quit(const Call& call) {
  call.session.Finish();
  co_return std::string(resp::kOk);
}

Task<std::string> Ping(const Call& call) {
  const Args args = call.args;
  if (args.size() > 2) co_return WrongArity(call.command);
  if (call.session.subscriptions && call.session.protocol() == Protocol::kResp2) {
    co_return resp::Encode("pong", args.size() == 2 ? args[1] : "");
  }
  co_return args.size() == 2 ? resp::Bulk(args[1]) : "+PONG\r\n";
}

Task<std::string> Echo(const Call& call) { co_return resp::Bulk(call.args[1]); }

constexpr std::array kConnectionRules = {
    Rule{"ping", AnswerLocally, Ping},
    Rule{"echo", AnswerLocally, Echo},
    Rule{"quit", AnswerLocally, Quit, InMulti::kNow},
    Rule{"reset", RunErrand, Reset, InMulti::kNow},
    Rule{"auth", RunErrand, Auth, InMulti::kAside},
    Rule{"hello", RunErrand, Hello, InMulti::kAside},
    Rule{"select", RunErrand, Select},
    Rule{"readonly", RunErrand, ChooseReads<true>, InMulti::kAside,
         "Sends this client's reads to replicas, which may be behind."},
    Rule{"readwrite", RunErrand, ChooseReads<false>, InMulti::kAside,
         "Sends this client's reads to primaries again."},
};

}  // namespace

Rules ConnectionRules() { return kConnectionRules; }

bool IsValidClientName(std::string_view name) {
  return std::ranges::all_of(name, [](char c) { return c >= '!' && c <= '~'; });
}

void SelectDatabase(const Call& call, int database) {
  Profile profile = call.session.profile();
  profile.database = database;
  call.services.SetProfile(call.session, profile);
}

std::string CheckDatabase(const Topology& topology, std::string_view text) {
  const std::optional<int64_t> database = ParseRedisInteger(text);
  if (!database) return std::string(kNotAnInteger);
  if (*database >= 0 && *database < topology.facts.databases) return "";
  if (*database != static_cast<int>(*database)) {
    return "-ERR value is out of range, value must between -2147483648 and 2147483647\r\n";
  }
  return topology.cluster && topology.facts.databases == 1
             ? "-ERR SELECT is not allowed in cluster mode: the cluster has only database 0\r\n"
             : "-ERR DB index is out of range\r\n";
}

}  // namespace keyway
