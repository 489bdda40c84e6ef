#include "common/resp/inline_request.h"

#include <charconv>
#include <cstdint>

namespace keyway {
namespace {

constexpr std::string_view kBlanks = " \t\r\n\v\f";
constexpr size_t kNone = std::string_view::npos;

// Removes an escape, which is a backslash and at least one more byte, and returns what it means.
char TakeEscape(std::string_view& text) {
  uint8_t byte = 0;
  if (text.size() >= 4 && text[1] == 'x' &&
      std::from_chars(text.data() + 2, text.data() + 4, byte, 16).ptr == text.data() + 4) {
    text.remove_prefix(4);
    return static_cast<char>(byte);
  }
  const char letter = text[1];
  text.remove_prefix(2);
  const size_t known = std::string_view("nrtba").find(letter);
  return known == kNone ? letter : "\n\r\t\b\a"[known];
}

// Moves a quoted run to `word`. Its closing quote must end the word.
bool TakeQuoted(std::string_view& text, std::string& word) {
  const char quote = text[0];
  text.remove_prefix(1);
  while (!text.empty() && text[0] != quote) {
    if (text[0] == '\\' && text.size() > 1 && (quote == '"' || text[1] == '\'')) {
      word += TakeEscape(text);
    } else {
      word += text[0];
      text.remove_prefix(1);
    }
  }
  if (text.empty()) return false;
  text.remove_prefix(1);
  return text.empty() || kBlanks.find(text[0]) != kNone;
}

}  // namespace

std::optional<std::vector<std::string>> SplitInlineRequest(std::string_view line) {
  std::vector<std::string> words;
  for (size_t start = 0; (start = line.find_first_not_of(kBlanks)) != kNone;) {
    line.remove_prefix(start);
    std::string& word = words.emplace_back(line.substr(0, line.find_first_of(" \t\r\n\"'")));
    line.remove_prefix(word.size());
    const bool quoted = line.starts_with('"') || line.starts_with('\'');
    if (quoted && !TakeQuoted(line, word)) return std::nullopt;
  }
  return words;
}

}  // namespace keyway
