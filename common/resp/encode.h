#pragma once

#include <concepts>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

namespace keyway {

enum class Protocol : uint8_t { kResp2 = 2, kResp3 = 3 };

namespace resp {

inline constexpr std::string_view kOk = "+OK\r\n";

// Appends a line such as "*3\r\n".
void AppendHeader(std::string& out, char type, int64_t number);
void AppendBulk(std::string& out, std::string_view bytes);

std::string Bulk(std::string_view bytes);
std::string Integer(int64_t number);
std::string ArrayHeader(size_t size);
// `text` starts with its code, as in "ERR no such thing". Line breaks become spaces.
std::string ErrorReply(std::string_view text);

// These differ between the protocols.
std::string Nil(Protocol protocol);
std::string NilArray(Protocol protocol);
std::string MapHeader(Protocol protocol, size_t pairs);
std::string PushHeader(Protocol protocol, size_t size);
std::string Text(Protocol protocol, std::string_view text);  // as INFO is sent

// Appends one argument, or a range of them, and returns how many that was.
template <typename Argument>
size_t AppendArguments(std::string& out, const Argument& argument) {
  if constexpr (std::convertible_to<const Argument&, std::string_view>) {
    AppendBulk(out, argument);
    return 1;
  } else if constexpr (std::integral<Argument>) {
    AppendBulk(out, std::to_string(argument));
    return 1;
  } else {
    for (const auto& element : argument) AppendArguments(out, element);
    return std::size(argument);
  }
}

// An array of bulk strings, which is what a request is. Takes strings, integers and ranges of them.
template <typename... Arguments>
std::string Encode(const Arguments&... arguments) {
  std::string out;
  size_t count = 0;
  ((count += AppendArguments(out, arguments)), ...);
  out.insert(0, ArrayHeader(count));
  return out;
}

}  // namespace resp
}  // namespace keyway
