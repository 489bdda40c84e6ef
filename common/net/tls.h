#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "common/net/outbox.h"

struct ssl_ctx_st;
struct ssl_st;

namespace keyway {

// The files are PEM.
struct TlsSettings {
  std::string certificate;
  std::string key;
  // Whom to trust. Toward servers the default is the system's store.
  std::string ca;
  // Toward servers: check the chain and the host name. Toward clients: require a certificate.
  bool verify_peer = false;

  bool operator==(const TlsSettings&) const = default;
};

// Loaded certificates. Immutable, so threads may share it; load a new one to pick up new files.
class TlsContext {
 public:
  enum class Side { kAccepting, kConnecting };

  // Throws UsageError, naming the file at fault.
  TlsContext(Side side, const TlsSettings& settings);

 private:
  friend class TlsSession;
  std::shared_ptr<ssl_ctx_st> context_;
  Side side_;
};

// One connection's encryption. It does no I/O: bytes for the peer collect in wire().
class TlsSession {
 public:
  // `host` is the name or address that a server must prove.
  TlsSession(const TlsContext& context, const std::string& host);

  // Takes bytes from the peer.
  void Receive(std::string_view ciphertext);
  // Returns how many bytes it put in `plaintext`: 0 if it needs more input, or has ended.
  size_t Decrypt(std::span<char> plaintext);
  // Encrypts some of `plaintext`, or none before the handshake is over.
  void Encrypt(Outbox& plaintext);

  Outbox& wire() { return wire_; }
  bool ended() const { return ended_; }
  // Why it ended, or "" if the peer closed it in good order.
  const std::string& failure() const { return failure_; }

 private:
  void Conclude(int result);

  std::shared_ptr<ssl_st> ssl_;
  Outbox wire_;
  bool ended_ = false;
  std::string failure_;
};

}  // namespace keyway
