#include "proxy/commands/rules.h"

namespace keyway {

const std::vector<Rule>& AllRules() {
  static const std::vector<Rule> kRules = [] {
    std::vector<Rule> all;
    for (const Rules rules : {
             BlockingRules(),    BusyShardRules(),   ClientRules(),   ConnectionRules(),
             DiagnosticRules(),  ForwardRules(),     FunctionRules(), GatherRules(),
             InfoRules(),        KeyspaceRules(),    RefusalRules(),  RelocationRules(),
             ScriptCacheRules(), PubSubRules(),      ScriptRules(),   SettingsRules(),
             SplitRules(),       TransactionRules(), WaitRules(),     WatchRules(),
         }) {
      all.insert(all.end(), rules.begin(), rules.end());
    }
    return all;
  }();
  return kRules;
}

}  // namespace keyway
