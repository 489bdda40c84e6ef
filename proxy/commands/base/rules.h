#pragma once

#include "proxy/commands/base/command.h"

namespace keyway {

// Each file of commands ends with its rows of the table.
Rules BlockingRules();
Rules BusyShardRules();
Rules ClientRules();
Rules ConnectionRules();
Rules DiagnosticRules();
Rules ExecRules();
Rules ForwardRules();
Rules FunctionRules();
Rules GatherRules();
Rules InfoRules();
Rules KeyspaceRules();
Rules PublishRules();
Rules RefusalRules();
Rules RelocationRules();
Rules ScanRules();
Rules ScriptCacheRules();
Rules ScriptRules();
Rules SettingsRules();
Rules SplitRules();
Rules SubscribeRules();
Rules TransactionRules();
Rules WaitRules();
Rules WatchRules();

}  // namespace keyway
