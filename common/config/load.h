#pragma once

#include <map>
#include <string>
#include <string_view>

#include "common/config/config.h"

namespace keyway {

// Where settings come from. A reload reads the same source again.
struct ConfigSource {
  std::string file;                          // YAML; may be empty
  std::map<std::string, std::string> flags;  // by key; they win over the file
};

// Adds the flag --KEY to a CLI::App. These are templates only to keep CLI11 out of this header.
template <typename App>
void AddConfigFlag(App& app, ConfigSource& source, const std::string& key, const char* value_name,
                   const char* help) {
  const auto keep = [&source, key](const std::string& value) { source.flags[key] = value; };
  app.template add_option_function<std::string>("--" + key, keep, help)->type_name(value_name);
}

// Adds -c, --shards and --cluster.
template <typename App>
void AddBackendFlags(App& app, ConfigSource& source) {
  app.add_option("-c,--config", source.file, "YAML file of settings")->type_name("FILE");
  AddConfigFlag(app, source, "shards", "A,B,C", "Plain Redis or Valkey servers");
  AddConfigFlag(app, source, "cluster", "A[,B]", "Any nodes of a Redis or Valkey Cluster");
}

// Throws UsageError, which names the file and line or the flag, the key, and what was expected.
// A tool may share the proxy's file, so this does not open the listeners' certificates.
Config LoadConfig(const ConfigSource& source);
// Also loads those, and refuses listeners that would let strangers in.
Config LoadProxyConfig(const ConfigSource& source);

// Every key with its value as text. A secret shows only whether it is set.
std::map<std::string, std::string> DescribeConfig(Config config);

// Whether only this machine can connect to a socket that listens there.
bool IsLocal(const Address& address);
// Why `listener` may not be served, given the `reason` that clients need no password.
std::string ExposureMessage(const Address& listener, std::string_view reason);

}  // namespace keyway
