// CLIENT. It is about this process's own clients, never about the links that they share.

#include <fmt/format.h>

#include <numeric>

#include "proxy/commands/base/rules.h"
#include "proxy/commands/connection/connection.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

int64_t SecondsSince(const Context& context, Milliseconds then) {
  return std::chrono::duration_cast<std::chrono::seconds>(context.loop.now() - then).count();
}

std::string UserName(const Session& session) {
  return session.user ? session.user->name() : "default";
}

std::string Flags(const Session& session) {
  std::string flags;
  if (session.subscriptions) flags += 'P';
  if (session.transaction) flags += 'x';
  if (session.blocked) flags += 'b';
  if (session.replica_links) flags += 'r';
  return flags.empty() ? "N" : flags;
}

// A line of CLIENT LIST. Libraries parse it strictly, so it has Redis's fields and no others.
std::string Describe(const Context& context, const Session& session) {
  const Stream& stream = session.stream();
  const Transaction* transaction = session.transaction.get();
  const size_t queued_bytes = transaction != nullptr ? transaction->requests.size() : 0;
  const auto count = [&session](TopicKind kind) {
    return session.subscriptions ? session.subscriptions->count(kind) : 0;
  };
  return fmt::format(
      "id={} addr={} laddr={} fd={} name={} age={} idle={} flags={} db={} sub={} psub={} ssub={} "
      "multi={} qbuf={} qbuf-free=0 argv-mem=0 multi-mem={} rbs=0 rbp=0 obl=0 oll=0 omem={} "
      "tot-mem={} events=r cmd={} user={} redir=-1 resp={} lib-name={} lib-ver={}\n",
      session.id, stream.PeerName(), stream.LocalName(), stream.descriptor(), session.name,
      SecondsSince(context, session.created), SecondsSince(context, session.last_active),
      Flags(session), session.database(), count(TopicKind::kChannel), count(TopicKind::kPattern),
      count(TopicKind::kSharded), transaction != nullptr ? std::ssize(transaction->commands) : -1,
      stream.unread_bytes(), queued_bytes, stream.unsent_bytes(),
      stream.unread_bytes() + queued_bytes + stream.unsent_bytes(),
      session.last_command != nullptr ? session.last_command->name : "NULL", UserName(session),
      static_cast<int>(session.protocol()), session.library_name, session.library_version);
}

// Which clients a LIST or KILL is about. Other threads read it, so it owns its text.
struct Filter {
  bool Matches(const Context& context, const Session& session) const {
    return (ids.empty() || std::ranges::binary_search(ids, static_cast<int64_t>(session.id))) &&
           (!type || *type == (session.subscriptions ? "pubsub" : "normal")) &&
           (!user || *user == UserName(session)) &&
           (!address || *address == session.stream().PeerName()) &&
           (!local_address || *local_address == session.stream().LocalName()) &&
           SecondsSince(context, session.created) >= least_age && session.id != spared;
  }

  // Returns an error reply, or "".
  std::string SetType(std::string_view name) {
    constexpr std::array<std::string_view, 6> kTypes = {"normal",  "pubsub",  "master",
                                                        "primary", "replica", "slave"};
    type = ToLower(name);
    if (std::ranges::count(kTypes, *type) > 0) return "";
    return resp::ErrorReply("ERR Unknown client type '" + std::string(name) + "'");
  }

  std::vector<int64_t> ids;  // sorted
  std::optional<std::string> type;
  std::optional<std::string> user;
  std::optional<std::string> address;
  std::optional<std::string> local_address;
  int64_t least_age = 0;
  uint64_t spared = 0;
};

std::vector<Session*> Matching(const Services& services, const Filter& filter) {
  std::vector<Session*> found;
  for (const auto& [id, session] : services.sessions) {
    if (filter.Matches(services.context, *session)) found.push_back(session);
  }
  return found;
}

// These return an error reply, or "".

std::string ReadListFilter(Args args, Filter& filter) {
  if (args.size() == 2) return "";
  if (args.size() == 4 && IsWord(args[2], "type")) return filter.SetType(args[3]);
  if (args.size() < 4 || !IsWord(args[2], "id")) return std::string(kSyntaxError);
  for (const std::string_view text : args.subspan(3)) {
    const std::optional<int64_t> id = ParseRedisInteger(text);
    if (!id) return "-ERR Invalid client ID\r\n";
    filter.ids.push_back(*id);
  }
  std::ranges::sort(filter.ids);
  return "";
}

std::string ReadKillOption(const Call& call, std::string_view option, std::string_view value,
                           Filter& filter) {
  const int64_t number = ParseRedisInteger(value).value_or(0);
  if (IsWord(option, "type")) return filter.SetType(value);
  if (IsWord(option, "id")) {
    if (number <= 0) return "-ERR client-id should be greater than 0\r\n";
    filter.ids = {number};
  } else if (IsWord(option, "maxage")) {
    if (number <= 0) return "-ERR maxage should be greater than 0\r\n";
    filter.least_age = number;
  } else if (IsWord(option, "user")) {
    filter.user = value;
  } else if (IsWord(option, "addr")) {
    filter.address = value;
  } else if (IsWord(option, "laddr")) {
    filter.local_address = value;
  } else if (IsWord(option, "skipme") && (IsWord(value, "yes") || IsWord(value, "no"))) {
    filter.spared = IsWord(value, "yes") ? call.session.id : 0;
  } else {
    return std::string(kSyntaxError);
  }
  return "";
}

std::string ReadKillFilter(const Call& call, Filter& filter) {
  const Args args = call.args;
  if (args.size() == 3) return ReadKillOption(call, "addr", args[2], filter);
  if (args.size() % 2 != 0) return std::string(kSyntaxError);
  filter.spared = call.session.id;
  std::string error;
  for (size_t i = 2; i < args.size() && error.empty(); i += 2) {
    error = ReadKillOption(call, args[i], args[i + 1], filter);
  }
  return error;
}

Task<std::string> List(const Call& call) {
  Filter filter;
  if (std::string error = ReadListFilter(call.args, filter); !error.empty()) co_return error;
  using Lines = std::map<uint64_t, std::string>;
  const std::function<Lines(Services&)> describe = [filter](Services& services) {
    Lines lines;
    for (const Session* session : Matching(services, filter)) {
      lines[session->id] = Describe(services.context, *session);
    }
    return lines;
  };
  std::vector<Lines> workers = co_await OnEveryWorker(call.context(), describe);
  Lines all;
  for (Lines& lines : workers) all.merge(lines);
  std::string text;
  for (const auto& line : all) text += line.second;
  co_return resp::Text(call.session.protocol(), text);
}

Task<std::string> Kill(const Call& call) {
  Filter filter;
  if (std::string error = ReadKillFilter(call, filter); !error.empty()) co_return error;
  const std::function<int64_t(Services&)> kill = [filter,
                                                  asker = call.session.id](Services& services) {
    const std::vector<Session*> victims = Matching(services, filter);
    for (Session* victim : victims) victim->id == asker ? victim->Finish() : victim->Close();
    return std::ssize(victims);
  };
  const std::vector<int64_t> counts = co_await OnEveryWorker(call.context(), kill);
  const int64_t killed = std::reduce(counts.begin(), counts.end());
  if (call.args.size() > 3) co_return resp::Integer(killed);
  co_return std::string(killed > 0 ? resp::kOk : "-ERR No such client\r\n");
}

Task<std::string> Info(const Call& call) {
  co_return resp::Text(call.session.protocol(), Describe(call.context(), call.session));
}

Task<std::string> Id(const Call& call) {
  co_return resp::Integer(static_cast<int64_t>(call.session.id));
}

Task<std::string> GetName(const Call& call) {
  const Session& session = call.session;
  co_return session.name.empty() ? resp::Nil(session.protocol()) : resp::Bulk(session.name);
}

Task<std::string> SetName(const Call& call) {
  if (!IsValidClientName(call.args[2])) co_return std::string(kInvalidClientName);
  call.session.name = call.args[2];
  co_return std::string(resp::kOk);
}

Task<std::string> SetInfo(const Call& call) {
  const std::string attribute(call.args[2]);
  const bool is_name = IsWord(attribute, "lib-name");
  if (!is_name && !IsWord(attribute, "lib-ver")) {
    co_return resp::ErrorReply("ERR Unrecognized option '" + attribute + "'");
  }
  if (!IsValidClientName(call.args[3])) {
    co_return resp::ErrorReply("ERR " + attribute +
                               " cannot contain spaces, newlines or special characters.");
  }
  (is_name ? call.session.library_name : call.session.library_version) = call.args[3];
  co_return std::string(resp::kOk);
}

// For a switch that can only stay as it is.
template <bool kOn>
Task<std::string> KeepSwitch(const Call& call) {
  co_return IsWord(call.args[2], kOn ? "on" : "off") ? std::string(resp::kOk)
                                                     : Refusal(call.command);
}

Task<std::string> NoEvict(const Call& call) {
  const bool valid = IsWord(call.args[2], "on") || IsWord(call.args[2], "off");
  co_return std::string(valid ? resp::kOk : kSyntaxError);
}

Task<std::string> Capabilities(const Call& /*call*/) { co_return std::string(resp::kOk); }

constexpr Rule Local(std::string_view name, Errand errand, std::string_view note = {}) {
  return {.name = name,
          .way = AnswerLocally,
          .errand = errand,
          .in_multi = InMulti::kAside,
          .note = note};
}

constexpr std::array kClientRules = {
    Local("client|id", Id),
    Local("client|getname", GetName),
    Local("client|setname", SetName),
    Rule{.name = "client|setinfo",
         .way = AnswerLocally,
         .errand = SetInfo,
         .in_multi = InMulti::kAside,
         .note = "Works also where the shards are too old to have it.",
         .own_arity = 4},
    Rule{"client|info", RunErrand, Info, InMulti::kAside},
    Rule{"client|list", RunErrand, List, InMulti::kAside,
         "Lists the clients of this proxy process. It takes the TYPE and ID filters."},
    Rule{"client|kill", RunErrand, Kill, InMulti::kAside,
         "Closes clients of this proxy process, by ID, TYPE, USER, ADDR, LADDR or MAXAGE."},
    Local("client|no-evict", NoEvict, "Has no effect: Keyway's own limits apply to every client."),
    Local("client|capa", Capabilities, "Has no effect: clients are never redirected."),
    Local("client|reply", KeepSwitch<true>,
          "only ON is accepted, since replies cannot be turned off"),
    Local("client|tracking", KeepSwitch<false>,
          "only OFF is accepted; turn client-side caching off in the client library"),
    Local("client|no-touch", KeepSwitch<false>,
          "only OFF is accepted, since ON would apply to every client that shares the link"),
    // No link that carries clients' commands tracks keys, so any shard's answer is right.
    Rule{"client|caching", ForwardAnywhere},
    Rule{"client|getredir", ForwardAnywhere},
    Rule{"client|trackinginfo", ForwardAnywhere},
};

}  // namespace

Rules ClientRules() { return kClientRules; }

}  // namespace keyway
