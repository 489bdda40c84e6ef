// SCRIPT. A shard that is down is passed over: it is given the scripts when it returns.

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// Any shard's success, or else the first error.
Task<std::string> AskForOneSuccess(const Call& call) {
  const std::vector<std::string> replies =
      co_await AskHealthyShards(call.router(), call.session.links, std::string(call.wire.bytes));
  const auto success = std::ranges::find_if_not(replies, IsError);
  co_return success != replies.end() ? *success : replies[0];
}

Task<std::string> LoadScript(const Call& call) {
  const std::string reply = co_await AskForOneSuccess(call);
  if (!IsError(reply)) call.context().process.scripts.Add(call.args[2]);
  co_return reply;
}

// A script exists if EVALSHA would run it anywhere. After an EVAL only one shard has it, so it is
// handed to the others here.
Task<std::string> Exists(const Call& call) {
  Router& router = call.router();
  const std::vector<std::string> replies =
      co_await AskHealthyShards(router, call.session.links, std::string(call.wire.bytes));
  const Args shas = call.args.subspan(2);
  std::vector<int64_t> holders(shas.size());
  int64_t answered = 0;
  for (const std::string& reply : replies) {
    if (IsError(reply)) continue;
    ++answered;
    const Reply flags = Reply::Decode(reply);
    for (size_t i = 0; i < shas.size(); ++i) holders[i] += flags[i].integer;
  }
  if (answered == 0) co_return replies[0];
  std::string result = resp::ArrayHeader(shas.size());
  for (size_t i = 0; i < shas.size(); ++i) {
    bool exists = holders[i] == answered;
    const ScriptStore::Body body = call.context().process.scripts.Find(shas[i]);
    if (!exists && holders[i] > 0 && body) {
      co_await AskHealthyShards(router, router.pool().Own(), resp::Encode("SCRIPT", "LOAD", *body));
      exists = true;
    }
    result += resp::Integer(exists ? 1 : 0);
  }
  co_return result;
}

Task<std::string> FlushScripts(const Call& call) {
  const std::string reply = co_await ChangeEveryShard(call);
  if (IsError(reply)) co_return reply;
  const std::function<int(Services&)> forget = [](Services& services) {
    services.scripts.Clear();
    return 0;
  };
  co_await OnEveryWorker(call.context(), forget);
  co_return reply;
}

constexpr std::array kScriptCacheRules = {
    Rule{"script|load", RunErrand, LoadScript, InMulti::kAlone,
         "Loads it on every shard, also on those that join or restart later."},
    Rule{"script|exists", RunErrand, Exists, InMulti::kAside,
         "Says 0 for a script that so far only EVAL has sent, through another proxy."},
    Rule{"script|flush", RunErrand, FlushScripts, InMulti::kAlone,
         "Runs on every shard. Other proxies may load the scripts that they have seen again."},
    Rule{"script|show", RunErrand, AskForOneSuccess, InMulti::kAside},
};

}  // namespace

Rules ScriptCacheRules() { return kScriptCacheRules; }

}  // namespace keyway
