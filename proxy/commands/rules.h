#pragma once

#include <vector>

#include "proxy/commands/command.h"

namespace keyway {

// Each file of commands ends with its rows of the table.
Rules BlockingRules();
Rules ConnectionRules();
Rules ForwardRules();
Rules ScriptRules();
Rules SplitRules();
Rules TransactionRules();
Rules WaitRules();
Rules WatchRules();

const std::vector<Rule>& AllRules();

}  // namespace keyway
