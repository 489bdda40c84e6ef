#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Takes replies apart and puts requests together, without decoding them.
namespace keyway {

// The encoded elements of an aggregate reply: for a map, its keys and values in turn.
std::vector<std::string_view> Elements(std::string_view reply);
// An array of elements that are encoded already.
std::string ArrayOf(const std::vector<std::string_view>& elements);

// MULTI, some commands and EXEC, to be sent as one request.
class MultiBlock {
 public:
  void Add(std::string_view command) {
    bytes_.insert(bytes_.size() - kExec.size(), command);
    ++commands_;
  }

  const std::string& bytes() const { return bytes_; }
  std::string Take() { return std::move(bytes_); }
  uint32_t commands() const { return commands_; }
  uint32_t replies() const { return commands_ + 2; }

  // EXEC's reply among a block's replies, or else the first error, which kept it from running.
  static std::string_view Verdict(std::string_view replies);
  // The commands' results, or only that error.
  static std::vector<std::string_view> Results(std::string_view replies);

 private:
  static constexpr std::string_view kExec = "*1\r\n$4\r\nEXEC\r\n";

  std::string bytes_ = "*1\r\n$5\r\nMULTI\r\n*1\r\n$4\r\nEXEC\r\n";
  uint32_t commands_ = 0;
};

}  // namespace keyway
