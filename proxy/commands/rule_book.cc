#include "proxy/commands/rule_book.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

std::vector<Rule> NamedRules() {
  std::vector<Rule> all;
  for (const Rules rules :
       {BlockingRules(),    BusyShardRules(), ClientRules(),   ConnectionRules(), DiagnosticRules(),
        ExecRules(),        ForwardRules(),   FunctionRules(), GatherRules(),     InfoRules(),
        KeyspaceRules(),    PublishRules(),   RefusalRules(),  RelocationRules(), ScanRules(),
        ScriptCacheRules(), ScriptRules(),    SettingsRules(), SplitRules(),      SubscribeRules(),
        TransactionRules(), WaitRules(),      WatchRules()}) {
    all.insert(all.end(), rules.begin(), rules.end());
  }
  return all;
}

}  // namespace

const RuleBook& TheRuleBook() {
  static const RuleBook kBook = {
      .by_name = NamedRules(),
      .by_keys = {.way = Forward, .checked_by_shard = true},
      .blocking = {.way = Refuse,
                   .in_multi = InMulti::kRefuse,
                   .note = "it may block, and Keyway does not know for how long"},
      .help = {.way = ForwardAnywhere},
      .unclassified =
          {.way = Refuse,
           .in_multi = InMulti::kRefuse,
           .note = "it is about one server, and Keyway cannot tell which; connect to that shard"},
  };
  return kBook;
}

}  // namespace keyway
