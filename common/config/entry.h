#pragma once

#include <string>
#include <vector>

#include "common/base/error.h"

namespace keyway {

// One key as the user wrote it, in a file or as a flag.
struct Entry {
  struct Value {
    std::string text;
    std::string place;  // "keyway.yaml:12" or "command line"
  };

  UsageError Fault(const std::string& problem) const { return FaultAt(place, problem); }
  UsageError FaultAt(const std::string& where, const std::string& problem) const {
    return UsageError(where + ": " + key + ": " + problem);
  }

  std::string key;  // in lower case, with its sections: "limits.clients"
  std::string place;
  std::vector<Value> values;
};

// The keys of a YAML file, in order. Throws UsageError.
std::vector<Entry> ReadYamlEntries(const std::string& path);

// All of a file that is small enough to be settings or a secret. Throws UsageError.
std::string ReadSmallFile(const std::string& path);

}  // namespace keyway
