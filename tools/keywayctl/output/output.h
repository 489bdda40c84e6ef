#pragma once

#include <cstdio>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tools/keywayctl/output/table.h"

namespace keyway {

// What a command tells its user. Text is printed as it comes. With --json, standard output gets one
// object at the end, and nothing else.
class Output {
 public:
  explicit Output(bool json);
  ~Output();

  // For people only.
  void Print(std::string_view line);
  // For scripts only.
  void Set(const std::string& name, const Cell& cell);
  // For both.
  void Show(const Table& table);
  void Conclude(const std::string& message);
  void Fail(const std::string& message);

  // Makes this all that goes to standard output.
  void Dump(std::string_view document);

  // Writes the object, once the command has ended. Throws Error if any output was lost.
  void Finish();

  // With --json, sends text to standard error from now on, for whoever watches or must answer.
  void Narrate();
  // Where text goes, or null.
  std::FILE* stream() const { return stream_; }

 private:
  std::unique_ptr<nlohmann::ordered_json> object_;  // null without --json
  std::FILE* stream_;
};

// Writes at once. A reader that has gone must not end a move, so it throws nothing.
void Write(std::FILE* stream, std::string_view text);

}  // namespace keyway
