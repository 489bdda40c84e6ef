#pragma once

#include "proxy/commands/base/command.h"

namespace keyway {

// The rules of all commands.
const RuleBook& TheRuleBook();

}  // namespace keyway
