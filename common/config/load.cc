#include "common/config/load.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "common/base/text.h"
#include "common/config/entry.h"
#include "common/config/keys.h"
#include "common/config/suggest.h"

namespace keyway {
namespace {

using Kind = Field::Kind;

constexpr unsigned kMostDefaultWorkers = 4;
constexpr const char* kPasswordVariable = "KEYWAY_PASSWORD";
constexpr const char* kCommandLine = "command line";
constexpr std::string_view kFromFile = "_file";
constexpr std::string_view kFromEnvironment = "_env";

std::string Environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): never set
  return value == nullptr ? "" : value;
}

std::string SecretFromFile(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string text = ReadSmallFile(path);
  const size_t start = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  const std::string_view secret = Trim(std::string_view(text).substr(start), "\r\n");
  if (secret.empty() || secret.find_first_of(std::string_view("\n\0", 2)) != std::string::npos) {
    throw UsageError("expected one line of UTF-8 text in " + path);
  }
  return std::string(secret);
}

// The name is not shown, since people put the secret itself there by mistake.
std::string SecretFromEnvironment(const std::string& name) {
  std::string secret = Environment(name);
  if (secret.empty()) throw UsageError("the environment variable named here is not set");
  return secret;
}

// Splits at commas, except at those in a URL's password.
std::vector<std::string> SplitList(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t scheme = text.find("://");
    size_t end = text.find(',');
    if (scheme < end) {
      const size_t at = text.substr(0, text.find("://", scheme + 1)).rfind('@');
      if (at != std::string_view::npos) end = text.find(',', at);
    }
    if (const std::string_view item = Trim(text.substr(0, end)); !item.empty()) {
      items.emplace_back(item);
    }
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + 1);
  }
  return items;
}

class Loader {
 public:
  explicit Loader(const ConfigSource& source) : source_(source) {
    config_.workers = static_cast<int>(std::min(uv_available_parallelism(), kMostDefaultWorkers));
    for (const Entry& entry : Entries()) Apply(entry);
    CheckBackend();
    SettleLogin();
    // Always loaded, since the stored map may name TLS servers that the config does not.
    config_.access.tls =
        LoadTls("shard_tls", TlsContext::Side::kConnecting, config_.shard_tls_files);
  }

  void PrepareProxy() {
    if (config_.listen.empty() && config_.listen_readers.empty()) {
      throw Fault("listen", "expected at least one address");
    }
    CheckPlacesDiffer();
    CheckShardTlsIsUsed();
    CheckListeners("listen", config_.listen);
    CheckListeners("listen_readers", config_.listen_readers);
    if (config_.admin && !IsLocal(*config_.admin) && config_.admin_token.empty()) {
      throw Fault("admin", "the dashboard shows key names, so beyond loopback set admin_token");
    }
    TlsSettings& files = config_.listen_tls_files;
    if (files == TlsSettings()) return;
    if (!UsesTls(config_.listen) && !UsesTls(config_.listen_readers)) {
      throw Fault("listen_tls",
                  "no listener would use it: write the address as rediss://host:port");
    }
    files.verify_peer = !files.ca.empty();
    config_.listen_tls = LoadTls("listen_tls", TlsContext::Side::kAccepting, files);
  }

  const Config& config() const { return config_; }

 private:
  static bool UsesTls(const std::vector<Address>& addresses) {
    return std::ranges::any_of(addresses, &Address::tls);
  }

  std::vector<Entry> Entries() const {
    std::vector<Entry> entries;
    if (!source_.file.empty()) entries = ReadYamlEntries(source_.file);
    const auto& flags = source_.flags;
    const bool flag_names_backend = flags.contains("shards") || flags.contains("cluster");
    std::erase_if(entries, [&](const Entry& entry) {
      const bool backend = entry.key == "shards" || entry.key == "cluster";
      return backend ? flag_names_backend : flags.contains(entry.key);
    });
    for (const auto& [key, text] : flags) {
      entries.push_back({key, kCommandLine, {{text, kCommandLine}}});
    }
    return entries;
  }

  void Apply(const Entry& entry) {
    std::vector<std::string> known;
    for (const ConfigKey& key : keys_) {
      for (const std::string_view suffix : {std::string_view(), kFromFile, kFromEnvironment}) {
        if (!suffix.empty() && key.field.kind != Kind::kSecret) break;
        known.push_back(std::string(key.name) + std::string(suffix));
        if (known.back() == entry.key) return Assign(entry, key, suffix);
      }
    }
    const auto within = [&](const std::string& key) { return key.starts_with(entry.key + '.'); };
    if (entry.values.empty() && std::ranges::any_of(known, within)) return;  // an empty section
    throw entry.Fault(ExplainUnknownKey(entry.key, known));
  }

  void Assign(const Entry& entry, const ConfigKey& key, std::string_view suffix) {
    const Field& field = key.field;
    if (const auto [first, added] = places_.emplace(key.name, entry.place); !added) {
      throw entry.Fault("already set at " + first->second);
    }
    if (field.kind == Kind::kList) {
      field.clear();
    } else if (entry.values.size() != 1) {
      const char* found = entry.values.empty() ? "nothing" : "a list";
      throw entry.Fault("expected " + field.expected + ", found " + found);
    }
    for (const Entry::Value& value : entry.values) {
      try {
        for (const std::string& text : Interpret(value.text, field.kind, suffix)) {
          if (field.read(text)) continue;
          throw UsageError("expected " + field.expected + ", found '" + Printable(text) + "'");
        }
      } catch (const UsageError& error) {
        throw entry.FaultAt(value.place, error.what());
      }
    }
  }

  std::vector<std::string> Interpret(const std::string& text, Kind kind,
                                     std::string_view suffix) const {
    if (suffix == kFromFile) return {SecretFromFile(BesideFile(text))};
    if (suffix == kFromEnvironment) return {SecretFromEnvironment(text)};
    if (kind == Kind::kList) return SplitList(text);
    if (kind == Kind::kPath && !text.empty()) return {BesideFile(text)};
    return {kind == Kind::kSecret ? text : std::string(Trim(text))};
  }

  std::string BesideFile(const std::string& path) const {
    return std::filesystem::path(source_.file).parent_path() / path;
  }

  void CheckBackend() const {
    if (config_.shards.empty() && config_.cluster.empty()) {
      throw UsageError(source_.file.empty()
                           ? "no servers given: use --shards A,B,C, --cluster A or -c FILE"
                           : source_.file + ": no servers given: set 'shards' or 'cluster'");
    }
    if (!config_.shards.empty() && !config_.cluster.empty()) {
      throw Fault("cluster", "set either 'shards' or 'cluster', not both");
    }
    if (std::ranges::any_of(config_.cluster, &Address::is_sentinel)) {
      throw Fault("cluster", "a cluster has no Sentinels: list Sentinel addresses under 'shards'");
    }
  }

  void SettleLogin() {
    Credentials& login = config_.access.credentials;
    const bool flag_wins = source_.flags.contains("shards") || source_.flags.contains("cluster");
    const auto take = [&](const char* key, std::string& member, const std::string& from_url) {
      if (from_url.empty()) return;
      if (!member.empty() && member != from_url && !flag_wins) {
        throw Fault(key, "a server's URL gives a different one: keep only one of them");
      }
      member = from_url;
    };
    take("user", login.user, url_login_.user);
    take("password", login.password, url_login_.password);
    if (login.password.empty()) login.password = Environment(kPasswordVariable);
  }

  std::shared_ptr<const TlsContext> LoadTls(const std::string& section, TlsContext::Side side,
                                            const TlsSettings& files) const {
    if (files.certificate.empty() != files.key.empty()) {
      throw Fault(section, "expected both 'certificate' and 'key'");
    }
    try {
      return std::make_shared<TlsContext>(side, files);
    } catch (const UsageError& error) {
      throw Fault(section, error.what());
    }
  }

  void CheckShardTlsIsUsed() const {
    if (config_.shard_tls_files == Config().shard_tls_files) return;
    if (UsesTls(config_.shards) || UsesTls(config_.cluster) || UsesTls(config_.spares)) return;
    throw Fault("shard_tls", "no server would use it: write their addresses as rediss://host:port");
  }

  void CheckPlacesDiffer() const {
    std::map<std::string, std::string> key_by_place;
    const auto claim = [&](const std::string& key, const std::vector<Address>& addresses) {
      for (Address address : addresses) {
        address.tls = false;
        const auto [first, added] = key_by_place.emplace(address.ToString(), key);
        if (!added) throw Fault(key, first->first + " is already taken by '" + first->second + "'");
      }
    };
    claim("listen", config_.listen);
    claim("listen_readers", config_.listen_readers);
    if (config_.admin) claim("admin", {*config_.admin});
    claim("shards", config_.shards);
    claim("cluster", config_.cluster);
  }

  void CheckListeners(const std::string& key, const std::vector<Address>& listeners) const {
    for (const Address& listener : listeners) {
      if (listener.tls && config_.listen_tls_files.certificate.empty()) {
        throw Fault(key, listener.ToString() + " needs listen_tls.certificate and listen_tls.key");
      }
      if (IsLocal(listener) || config_.allow_unauthenticated) continue;
      if (config_.default_client) {
        throw Fault(key, ExposureMessage(listener, "default_client logs everyone in"));
      }
      if (config_.access.credentials == Credentials()) {
        throw Fault(key, ExposureMessage(listener, "no password is set for the shards"));
      }
    }
  }

  // `key` may be a section.
  UsageError Fault(const std::string& key, const std::string& problem) const {
    const auto found = places_.lower_bound(key);
    const bool given = found != places_.end() && found->first.starts_with(key);
    return Entry{key, given ? found->second : source_.file}.Fault(problem);
  }

  const ConfigSource& source_;
  Config config_;
  Credentials url_login_;
  std::vector<ConfigKey> keys_ = KeysOf(config_, url_login_);
  std::map<std::string, std::string> places_;  // of the keys that were given
};

}  // namespace

Config LoadConfig(const ConfigSource& source) { return Loader(source).config(); }

Config LoadProxyConfig(const ConfigSource& source) {
  Loader loader(source);
  loader.PrepareProxy();
  return loader.config();
}

std::map<std::string, std::string> DescribeConfig(Config config) {
  Credentials unused;
  std::map<std::string, std::string> values;
  for (const ConfigKey& key : KeysOf(config, unused)) values.emplace(key.name, key.field.show());
  return values;
}

bool IsLocal(const Address& address) {
  if (address.is_unix() || address.host == "localhost") return true;
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, address.host.c_str(), &v4) == 1) {
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return inet_pton(AF_INET6, address.host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

std::string ExposureMessage(const Address& listener, std::string_view reason) {
  return "anyone who can reach " + listener.ToString() + " could read and write every key, since " +
         std::string(reason) +
         "; require a password, listen on loopback, or set 'allow_unauthenticated: true'";
}

}  // namespace keyway
