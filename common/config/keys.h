#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/config/config.h"

namespace keyway {

// How one member of a Config is read from text, and shown.
struct Field {
  enum class Kind {
    kSingle,
    kList,    // `read` is called for each item, after `clear`
    kPath,    // relative to the config file
    kSecret,  // may also be given by KEY_file or KEY_env
  };

  Kind kind = Kind::kSingle;
  std::string expected;
  // Returns whether the text was as expected. May throw UsageError to say more.
  std::function<bool(const std::string&)> read;
  std::function<std::string()> show;
  std::function<void()> clear;
};

struct ConfigKey {
  std::string_view name;
  Field field;
};

// Every key, bound to the members of `config`. Logins found in URLs go to `url_login`.
std::vector<ConfigKey> KeysOf(Config& config, Credentials& url_login);

}  // namespace keyway
