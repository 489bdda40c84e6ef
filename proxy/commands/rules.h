#pragma once

#include <vector>

#include "proxy/commands/command.h"

namespace keyway {

// Each file of commands ends with its rows of the table.
Rules BlockingRules();
Rules ClientRules();
Rules ConnectionRules();
Rules DiagnosticRules();
Rules ForwardRules();
Rules InfoRules();
Rules RefusalRules();
Rules ScriptRules();
Rules SettingsRules();
Rules SplitRules();
Rules TransactionRules();
Rules WaitRules();
Rules WatchRules();

const std::vector<Rule>& AllRules();

}  // namespace keyway
