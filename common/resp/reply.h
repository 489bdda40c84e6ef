#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

// A decoded reply, for where its content is wanted. It reads the same in both protocols: a set is
// an array, a map is an array of keys and values in turn, and a double is a string.
struct Reply {
  enum class Kind : uint8_t { kNil, kInteger, kString, kError, kArray, kPush };

  // Decodes one whole reply. Throws Error if it is malformed or absurdly deep.
  static Reply Decode(std::string_view wire);

  bool is_nil() const { return kind == Kind::kNil; }
  bool is_error() const { return kind == Kind::kError; }

  // An element of an array. Throws Error if there is none.
  const Reply& operator[](size_t index) const;
  // The value that follows `key` in a map, or a nil.
  const Reply& Field(std::string_view key) const;

  Kind kind = Kind::kNil;
  int64_t integer = 0;
  std::string text;
  std::vector<Reply> items;
};

// The value of `name` in the text of INFO, or "".
std::string_view InfoField(std::string_view info, std::string_view name);
// The value of `name` in a list of name=value pairs, such as a line of CLIENT LIST, or "".
std::string_view PairField(std::string_view pairs, std::string_view name, char separator = ' ');

}  // namespace keyway
