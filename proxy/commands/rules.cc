#include "proxy/commands/rules.h"

namespace keyway {

const std::vector<Rule>& AllRules() {
  static const std::vector<Rule> kRules = [] {
    std::vector<Rule> all;
    for (const Rules rules : {
             BlockingRules(),
             ClientRules(),
             ConnectionRules(),
             DiagnosticRules(),
             ForwardRules(),
             InfoRules(),
             RefusalRules(),
             ScriptRules(),
             SettingsRules(),
             SplitRules(),
             TransactionRules(),
             WaitRules(),
             WatchRules(),
         }) {
      all.insert(all.end(), rules.begin(), rules.end());
    }
    return all;
  }();
  return kRules;
}

}  // namespace keyway
