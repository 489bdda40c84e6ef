// FUNCTION, on every shard. Keyway's own libraries, which hold the map, stay out of sight and
// reach.

#include <set>

#include "proxy/commands/base/encoded.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/scripts/busy_shards.h"
#include "proxy/commands/scripts/function_dump.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

bool IsReserved(const Reply& library) {
  return library.Field("library_name").text.starts_with(kReservedPrefix);
}

Task<std::string> List(const Call& call) {
  const std::string reply =
      co_await AskAnyShard(call.router(), call.session.links, std::string(call.wire.bytes));
  if (IsError(reply)) co_return reply;
  std::vector<std::string_view> libraries = Elements(reply);
  std::erase_if(libraries, [](std::string_view entry) { return IsReserved(Reply::Decode(entry)); });
  co_return ArrayOf(libraries);
}

Task<std::string> Load(const Call& call) {
  if (!IsReservedLibrary(call.args.back())) co_return co_await ChangeEveryShard(call);
  co_return resp::ErrorReply("ERR the library mentions '" + std::string(kReservedPrefix) +
                             "', and names that start with that are reserved for Keyway");
}

Task<std::string> Delete(const Call& call) {
  if (call.args[2].starts_with(kReservedPrefix)) co_return "-ERR Library not found\r\n";
  co_return co_await ChangeEveryShard(call);
}

Task<std::string> DumpOn(Router& router, std::shared_ptr<LinkSet> links) {
  const std::string reply = co_await AskAnyShard(router, links, resp::Encode("FUNCTION", "DUMP"));
  if (IsError(reply)) co_return reply;
  const std::optional<std::string> payload = WithoutReservedLibraries(Reply::Decode(reply).text);
  co_return payload ? resp::Bulk(*payload)
                    : "-ERR Keyway cannot read this server's dump; use FUNCTION LIST WITHCODE\r\n";
}

Task<std::string> Dump(const Call& call) { return DumpOn(call.router(), call.session.links); }

// Deletes all users' libraries and restores those of `payload`, if any, in one step on each shard.
Task<std::string> ReplaceLibraries(Router& router, std::string payload) {
  const std::shared_ptr<LinkSet> links = router.pool().Own();
  const Survey lists =
      co_await AskEveryShard(router, links, resp::Encode("FUNCTION", "LIST"), Touches::kNoKeys);
  if (!lists.error().empty()) co_return std::string(lists.error());
  std::set<std::string> names;
  for (const ShardReply& list : lists.replies) {
    for (const Reply& library : Reply::Decode(list.reply).items) {
      if (!IsReserved(library)) names.insert(library.Field("library_name").text);
    }
  }
  MultiBlock block;
  for (const std::string& name : names) block.Add(resp::Encode("FUNCTION", "DELETE", name));
  if (!payload.empty()) block.Add(resp::Encode("FUNCTION", "RESTORE", payload));
  const Survey survey =
      co_await AskEveryShard(router, links, block.Take(), Touches::kWritesKeys, block.replies());
  for (const ShardReply& answer : survey.replies) {
    const std::vector<std::string_view> results = MultiBlock::Results(answer.reply);
    const auto failure = std::ranges::find_if(results, [](std::string_view result) {
      return IsError(result) && !result.starts_with("-ERR Library not found");
    });
    if (failure != results.end()) co_return std::string(*failure);
  }
  co_return std::string(resp::kOk);
}

Task<std::string> Flush(const Call& call) {
  const Args args = call.args;
  if (args.size() > 3) co_return std::string(kSyntaxError);
  if (args.size() == 3 && !IsWord(args[2], "sync") && !IsWord(args[2], "async")) {
    co_return "-ERR FUNCTION FLUSH only supports SYNC|ASYNC option\r\n";
  }
  co_return co_await ReplaceLibraries(call.router(), "");
}

Task<std::string> Restore(const Call& call) {
  const std::optional<std::string> payload = WithoutReservedLibraries(call.args[2]);
  if (!payload) co_return "-ERR DUMP payload version or checksum are wrong\r\n";
  if (call.args.size() != 4 || !IsWord(call.args[3], "flush")) {
    const std::string request = resp::Encode("FUNCTION", "RESTORE", *payload, call.args.subspan(3));
    const Frame wire(request);
    const Call filtered{call.services, call.session, call.command, call.args, wire};
    co_return co_await ChangeEveryShard(filtered);
  }
  // The servers' FLUSH policy would take the map too. Like it, this changes nothing if it fails.
  const std::string before = co_await DumpOn(call.router(), call.router().pool().Own());
  if (IsError(before)) co_return before;
  const std::string old_payload = Reply::Decode(before).text;
  const std::string reply = co_await ReplaceLibraries(call.router(), *payload);
  if (IsError(reply)) co_await ReplaceLibraries(call.router(), old_payload);
  co_return reply;
}

// The "engines" of FUNCTION STATS, less what Keyway's libraries in `list` add to them.
std::string CountUsersLibraries(Protocol protocol, const Reply& engines, const Reply& list) {
  std::string reply = resp::MapHeader(protocol, engines.items.size() / 2);
  for (size_t i = 0; i + 1 < engines.items.size(); i += 2) {
    int64_t libraries = engines[i + 1].Field("libraries_count").integer;
    int64_t functions = engines[i + 1].Field("functions_count").integer;
    for (const Reply& library : list.items) {
      if (!IsReserved(library) || library.Field("engine").text != engines[i].text) continue;
      --libraries;
      functions -= std::ssize(library.Field("functions").items);
    }
    reply += resp::Bulk(engines[i].text) + resp::MapHeader(protocol, 2) +
             resp::Bulk("libraries_count") + resp::Integer(libraries) +
             resp::Bulk("functions_count") + resp::Integer(functions);
  }
  return reply;
}

Task<std::string> Stats(const Call& call) {
  const Protocol protocol = call.session.protocol();
  const Survey survey = co_await AskEvenBusyShards(call);
  if (!survey.error().empty()) co_return std::string(survey.error());
  std::string running = resp::Nil(protocol);
  const ShardReply* idle = nullptr;
  for (const ShardReply& answer : survey.replies) {
    const std::string_view script = Elements(answer.reply)[1];
    if (IsNil(script)) idle = &answer;
    if (!IsNil(script)) running = script;
  }
  if (idle == nullptr) co_return survey.replies[0].reply;
  const std::string list = co_await AskShard(call.router(), call.router().pool().Own(), idle->shard,
                                             resp::Encode("FUNCTION", "LIST"));
  if (IsError(list)) co_return list;
  co_return resp::MapHeader(protocol, 2) + resp::Bulk("running_script") + running +
      resp::Bulk("engines") +
      CountUsersLibraries(protocol, Reply::Decode(idle->reply).Field("engines"),
                          Reply::Decode(list));
}

constexpr std::string_view kChangeNote =
    "Runs on every shard, or on none if one is known to be down. Keyway's own libraries, whose "
    "names start with `__keyway`, are left alone.";
constexpr std::string_view kReadNote = "Leaves out Keyway's own libraries.";

constexpr std::array kFunctionRules = {
    Rule{"function|load", RunErrand, Load, InMulti::kAlone,
         "Runs on every shard, or on none if one is known to be down. A library that mentions "
         "`__keyway` is refused."},
    Rule{"function|delete", RunErrand, Delete, InMulti::kAlone, kChangeNote},
    Rule{"function|flush", RunErrand, Flush, InMulti::kAlone, kChangeNote},
    Rule{"function|restore", RunErrand, Restore, InMulti::kAlone, kChangeNote},
    Rule{"function|list", RunErrand, List, InMulti::kAside, kReadNote},
    Rule{"function|dump", RunErrand, Dump, InMulti::kAside, kReadNote},
    Rule{"function|stats", RunErrand, Stats, InMulti::kAside,
         "Shows one running function, from any shard. The counts leave out Keyway's own libraries "
         "unless every shard is busy.",
         /*checked_by_shard=*/true},
};

}  // namespace

Rules FunctionRules() { return kFunctionRules; }

}  // namespace keyway
