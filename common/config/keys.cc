#include "common/config/keys.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/config/units.h"

namespace keyway {
namespace {

using Kind = Field::Kind;

constexpr int kMaxWorkers = 256;
constexpr size_t kMaxConnections = 10'000'000;
constexpr Milliseconds kLongestDuration = std::chrono::hours(24 * 24);     // fits 32 bits
constexpr std::chrono::seconds kLongestKeepAlive = std::chrono::hours(9);  // the kernel's limit

// `parse` gives an optional, which must lie between `least` and `most`.
template <typename Member, typename Parse, typename Spell>
Field Ranged(Member& member, Member least, Member most, std::string what, Parse parse,
             Spell spell) {
  const auto read = [=, &member](const std::string& text) {
    const auto value = parse(text);
    if (!value || *value < least || *value > most) return false;
    member = *value;
    return true;
  };
  return {.expected = what + " from " + spell(least) + " to " + spell(most),
          .read = read,
          .show = [&member, spell] { return spell(member); }};
}

template <typename Number>
Field Count(Number& member, Number most) {
  const auto spell = [](Number number) { return std::to_string(number); };
  return Ranged<Number>(member, 1, most, "a whole number", ParseNumber<Number>, spell);
}

Field Size(size_t& member) {
  return Ranged<size_t>(member, 1 << 10, size_t{1} << 40, "a size", ParseSize, SpellSize);
}

template <typename Unit>
Field Duration(Unit& member, Unit least = {}, Unit most = kLongestDuration) {
  const auto parse = [](const std::string& text) -> std::optional<Unit> {
    const std::optional<Milliseconds> duration = ParseDuration(text);
    if (!duration) return std::nullopt;
    return std::chrono::ceil<Unit>(*duration);
  };
  return Ranged(member, least, most, "a time with its unit (ms, s, m, h)", parse, SpellDuration);
}

Field Permissions(unsigned& member) {
  const auto parse = [](const std::string& text) -> std::optional<unsigned> {
    const std::optional<unsigned> digits = ParseNumber<unsigned>(text);
    if (!digits || text.find_first_of("89") != std::string::npos) return std::nullopt;
    return std::stoul(text, nullptr, 8);
  };
  const auto spell = [](unsigned mode) { return fmt::format("{:03o}", mode); };
  return Ranged(member, 0U, 0777U, "an octal mode", parse, spell);
}

// `names` are in the order of the enumerators.
template <typename Enum>
Field Choice(Enum& member, const std::vector<std::string>& names) {
  std::string expected = names.front();
  for (size_t i = 1; i < names.size(); ++i) {
    expected += (i + 1 < names.size() ? ", " : " or ") + names[i];
  }
  const auto read = [&member, names](const std::string& text) {
    const auto found = std::ranges::find(names, ToLower(text));
    if (found != names.end()) member = static_cast<Enum>(found - names.begin());
    return found != names.end();
  };
  return {.expected = expected, .read = read, .show = [&member, names] {
            return names[static_cast<size_t>(member)];
          }};
}

Field Switch(bool& member) {
  const auto read = [&member](const std::string& text) {
    member = IsWord(text, "true") || IsWord(text, "yes") || IsWord(text, "on");
    return member || IsWord(text, "false") || IsWord(text, "no") || IsWord(text, "off");
  };
  return {.expected = "true or false", .read = read, .show = [&member] {
            return member ? "true" : "false";
          }};
}

Field Text(std::string& member, Kind kind = Kind::kSingle) {
  const auto read = [&member](const std::string& text) { return !(member = text).empty(); };
  const auto show = [&member, kind] {
    return kind == Kind::kSecret && !member.empty() ? "(set)" : member;
  };
  return {kind, kind == Kind::kPath ? "a file's path" : "some text", read, show};
}

Field Path(std::string& member) { return Text(member, Kind::kPath); }
Field Secret(std::string& member) { return Text(member, Kind::kSecret); }

// Giving either part of the login makes it present.
Field LoginPart(std::optional<Credentials>& login, std::string Credentials::*part, Kind kind) {
  const auto read = [&login, part](const std::string& text) {
    if (!login) login.emplace();
    return Text(*login.*part).read(text);
  };
  const auto show = [&login, part, kind] { return login ? Text(*login.*part, kind).show() : ""; };
  return {kind, "some text", read, show};
}

Address ParseListener(const std::string& text) {
  Address address = Address::Parse(text);
  if (address.is_sentinel()) throw UsageError("expected an address of this machine, not Sentinel");
  return address;
}

Address ParseServer(const std::string& text, Credentials& url_login) {
  Credentials login;
  Address address = Address::Parse(text, &login);
  if (login == Credentials()) return address;
  if (url_login != Credentials() && url_login != login) {
    throw UsageError("the URLs hold different logins, but all shards must accept the same one");
  }
  url_login = login;
  return address;
}

Field Addresses(std::vector<Address>& member, std::function<Address(const std::string&)> parse) {
  const auto read = [&member, parse = std::move(parse)](const std::string& text) {
    Address address = parse(text);
    if (std::ranges::count(member, address) > 0) {
      throw UsageError(address.ToString() + " is listed twice");
    }
    member.push_back(std::move(address));
    return true;
  };
  const auto show = [&member] {
    std::string text;
    for (const Address& address : member) text += (text.empty() ? "" : ",") + address.ToString();
    return text;
  };
  return {Kind::kList, "one address or a list of them", read, show, [&member] { member.clear(); }};
}

Field AdminAddress(std::optional<Address>& member) {
  const auto read = [&member](const std::string& text) {
    member = text.empty() ? std::nullopt : std::optional(ParseListener(text));
    return !member || (!member->tls && !member->is_unix());
  };
  return {.expected = "host:port or [v6]:port", .read = read, .show = [&member] {
            return member ? member->ToString() : "";
          }};
}

}  // namespace

std::vector<ConfigKey> KeysOf(Config& config, Credentials& url_login) {
  const auto server = [&url_login](const std::string& text) {
    return ParseServer(text, url_login);
  };
  Limits& limits = config.limits;
  return {
      {"shards", Addresses(config.shards, server)},
      {"cluster", Addresses(config.cluster, server)},
      {"spares", Addresses(config.spares, server)},
      {"user", Text(config.access.credentials.user)},
      {"password", Secret(config.access.credentials.password)},
      {"timeout", Duration(config.access.timeout, Milliseconds(1))},
      {"sentinel.user", Text(config.sentinel_credentials.user)},
      {"sentinel.password", Secret(config.sentinel_credentials.password)},
      {"shard_tls.ca", Path(config.shard_tls_files.ca)},
      {"shard_tls.certificate", Path(config.shard_tls_files.certificate)},
      {"shard_tls.key", Path(config.shard_tls_files.key)},
      {"shard_tls.verify", Switch(config.shard_tls_files.verify_peer)},

      {"listen", Addresses(config.listen, ParseListener)},
      {"listen_readers", Addresses(config.listen_readers, ParseListener)},
      {"socket_permissions", Permissions(config.socket_permissions)},
      {"listen_tls.certificate", Path(config.listen_tls_files.certificate)},
      {"listen_tls.key", Path(config.listen_tls_files.key)},
      {"listen_tls.client_ca", Path(config.listen_tls_files.ca)},
      {"default_client.user", LoginPart(config.default_client, &Credentials::user, Kind::kSingle)},
      {"default_client.password",
       LoginPart(config.default_client, &Credentials::password, Kind::kSecret)},
      {"allow_unauthenticated", Switch(config.allow_unauthenticated)},
      {"pacing", Switch(config.pacing)},
      {"cross_slot", Choice(config.cross_slot, {"refuse", "split"})},

      {"limits.clients", Count(limits.clients, kMaxConnections)},
      {"limits.request_bytes", Size(limits.request_bytes)},
      {"limits.reply_buffer_bytes", Size(limits.reply_buffer_bytes)},
      {"limits.total_buffer_bytes", Size(limits.total_buffer_bytes)},
      {"limits.gather_bytes", Size(limits.gather_bytes)},
      {"limits.private_links", Count(limits.private_links, kMaxConnections)},
      {"limits.idle_timeout", Duration(limits.idle_timeout)},
      {"limits.tcp_keepalive", Duration(limits.tcp_keepalive, {}, kLongestKeepAlive)},

      {"workers", Count(config.workers, kMaxWorkers)},
      {"admin", AdminAddress(config.admin)},
      {"admin_token", Secret(config.admin_token)},
      {"drain_timeout", Duration(config.drain_timeout)},
      {"log.level", Choice(config.log_level, {"debug", "info", "warning", "error"})},
      {"log.format", Choice(config.log_format, {"text", "json"})},
  };
}

}  // namespace keyway
