#pragma once

#include <string>

namespace keyway {

// The rules' notes as Markdown tables, which are the end of docs/commands.md.
std::string ListCommandNotes();

}  // namespace keyway
