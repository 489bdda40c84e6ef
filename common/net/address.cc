#include "common/net/address.h"

#include <sys/un.h>

#include "common/base/error.h"
#include "common/base/text.h"

namespace keyway {
namespace {

constexpr uint16_t kRedisPort = 6379;
constexpr uint16_t kSentinelPort = 26379;
constexpr size_t kNone = std::string_view::npos;

[[noreturn]] void Reject(std::string_view text, std::string_view expected) {
  const size_t at = text.rfind('@');  // what comes before it may be a password
  const std::string shown = at == kNone ? Printable(text) : "..." + Printable(text.substr(at));
  throw UsageError("'" + shown + "' is not an address: expected " + std::string(expected));
}

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool escape = text[i] == '%' && i + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : text[i];
    if (escape) i += 2;
  }
  return decoded;
}

// A `default_port` of 0 means that the text must give one.
Address ParseHostPort(std::string_view text, uint16_t default_port, bool tls) {
  const bool bracketed = text.starts_with('[');
  const size_t host_end = text.find(bracketed ? ']' : ':');
  if (bracketed && host_end == kNone) Reject(text, "[v6]:port");
  const std::string_view host = bracketed ? text.substr(1, host_end - 1) : text.substr(0, host_end);
  const std::string_view rest = text.substr(host.size() + (bracketed ? 2 : 0));
  const bool plain = Printable(host, host.size()) == host && host.find_first_of(" /@,") == kNone;
  if (host.empty() || !plain || (rest.empty() ? default_port == 0 : rest[0] != ':')) {
    Reject(text, "host:port, [v6]:port, unix:/path, redis://host or rediss://host");
  }
  const uint16_t port =
      rest.empty() ? default_port : ParseNumber<uint16_t>(rest.substr(1)).value_or(0);
  if (port == 0) Reject(text, "host:port or [v6]:port, with a port from 1 to 65535");
  return {.host = ToLower(host), .port = port, .tls = tls};
}

Address ParseUnix(std::string_view text) {
  std::string_view path = text.substr(text.find(':') + 1);
  if (path.starts_with("///")) path.remove_prefix(2);
  if (path.empty() || path.size() >= sizeof(sockaddr_un::sun_path)) {
    Reject(text, "unix:/path, with a path of 1 to 107 bytes");
  }
  return {.path = std::string(path)};
}

Credentials ParseUserInfo(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == kNone) return {.password = PercentDecode(text)};
  return {PercentDecode(text.substr(0, colon)), PercentDecode(text.substr(colon + 1))};
}

std::string HostPort(const Address& address) {
  const bool v6 = address.host.find(':') != kNone;
  return (v6 ? '[' + address.host + ']' : address.host) + ':' + std::to_string(address.port);
}

}  // namespace

Address Address::Parse(std::string_view text, Credentials* credentials) {
  if (IsWord(text.substr(0, 5), "unix:")) return ParseUnix(text);
  const size_t scheme_end = text.find("://");
  if (scheme_end == kNone) return ParseHostPort(text, 0, false);

  const std::string scheme = ToLower(text.substr(0, scheme_end));
  std::string_view rest = text.substr(scheme_end + 3);
  if (const size_t at = rest.rfind('@'); at != kNone) {
    if (credentials == nullptr) Reject(text, "no user or password here");
    *credentials = ParseUserInfo(rest.substr(0, at));
    rest.remove_prefix(at + 1);
  }
  const size_t slash = rest.find('/');
  const std::string_view hosts = rest.substr(0, slash);
  const std::string_view tail = slash == kNone ? "" : rest.substr(slash + 1);
  if (scheme == "redis" || scheme == "rediss") {
    if (!tail.empty() && tail != "0") Reject(text, "no database: clients choose it with SELECT");
    return ParseHostPort(hosts, kRedisPort, scheme == "rediss");
  }
  if (scheme != "sentinel" && scheme != "sentinels") {
    Reject(text, "redis://, rediss://, sentinel:// or sentinels://");
  }
  Address address{.tls = scheme == "sentinels", .service = std::string(tail)};
  for (const std::string_view host : Split(hosts, '+')) {
    address.sentinels.push_back(ParseHostPort(host, kSentinelPort, address.tls));
  }
  if (tail.empty() || address.sentinels.empty()) {
    Reject(text, "sentinel://host:port+host:port/service");
  }
  return address;
}

std::string Address::ToString() const {
  if (is_unix()) return "unix:" + path;
  if (!is_sentinel()) return (tls ? "rediss://" : "") + HostPort(*this);
  std::string text = tls ? "sentinels://" : "sentinel://";
  for (const Address& sentinel : sentinels) text += HostPort(sentinel) + '+';
  text.back() = '/';
  return text + service;
}

}  // namespace keyway
