#include "common/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/base/error.h"

namespace keyway {
namespace {

constexpr size_t kEncryptAheadBytes = 256 << 10;

std::string TakeOpenSslError() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::strerror(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "unknown error";
}

void ExpectLoaded(int result, const std::string& what) {
  if (result != 1) throw UsageError("cannot load the TLS " + what + ": " + TakeOpenSslError());
}

// Lets OpenSSL write straight into an Outbox.
BIO* NewOutboxBio(Outbox& outbox) {
  static BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "outbox");
    BIO_meth_set_write(method, [](BIO* bio, const char* bytes, int size) {
      static_cast<Outbox*>(BIO_get_data(bio))->Append(std::string_view(bytes, size));
      return size;
    });
    BIO_meth_set_ctrl(method, [](BIO*, int command, long, void*) {  // NOLINT(google-runtime-int)
      return command == BIO_CTRL_FLUSH ? 1L : 0L;
    });
    return method;
  }();
  BIO* bio = BIO_new(kMethod);
  BIO_set_data(bio, &outbox);
  BIO_set_init(bio, 1);
  return bio;
}

}  // namespace

TlsContext::TlsContext(Side side, const TlsSettings& settings)
    : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free), side_(side) {
  SSL_CTX* context = context_.get();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  // A key with a passphrase is to fail, not to prompt on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (!settings.certificate.empty()) {
    ExpectLoaded(SSL_CTX_use_certificate_chain_file(context, settings.certificate.c_str()),
                 "certificate " + settings.certificate);
    ExpectLoaded(SSL_CTX_use_PrivateKey_file(context, settings.key.c_str(), SSL_FILETYPE_PEM),
                 "key " + settings.key);
    ExpectLoaded(SSL_CTX_check_private_key(context), "key " + settings.key);
  }
  if (!settings.ca.empty()) {
    ExpectLoaded(SSL_CTX_load_verify_file(context, settings.ca.c_str()), "CA " + settings.ca);
  } else if (side == Side::kConnecting) {
    ExpectLoaded(SSL_CTX_set_default_verify_paths(context), "CAs of the system");
  }
  if (settings.verify_peer) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
}

TlsSession::TlsSession(const TlsContext& context, const std::string& host)
    : ssl_(SSL_new(context.context_.get()), SSL_free) {
  SSL* ssl = ssl_.get();
  SSL_set_bio(ssl, BIO_new(BIO_s_mem()), NewOutboxBio(wire_));
  if (context.side_ == TlsContext::Side::kAccepting) {
    SSL_set_accept_state(ssl);
    return;
  }
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) != 1) {
    SSL_set1_host(ssl, host.c_str());
    SSL_set_tlsext_host_name(ssl, host.c_str());
  }
  Conclude(SSL_connect(ssl));
}

void TlsSession::Receive(std::string_view ciphertext) {
  BIO_write(SSL_get_rbio(ssl_.get()), ciphertext.data(), static_cast<int>(ciphertext.size()));
}

size_t TlsSession::Decrypt(std::span<char> plaintext) {
  size_t total = 0;
  while (total < plaintext.size() && !ended_) {
    size_t size = 0;
    Conclude(SSL_read_ex(ssl_.get(), plaintext.data() + total, plaintext.size() - total, &size));
    if (size == 0) break;
    total += size;
  }
  return total;
}

void TlsSession::Encrypt(Outbox& plaintext) {
  if (SSL_is_init_finished(ssl_.get()) == 0) return;
  while (failure_.empty() && wire_.size() < kEncryptAheadBytes && !plaintext.empty()) {
    const std::string_view bytes = plaintext.front().bytes.substr(0, kEncryptAheadBytes);
    size_t size = 0;
    Conclude(SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &size));
    if (size == 0) break;
    plaintext.Consume(size);
  }
}

void TlsSession::Conclude(int result) {
  if (result == 1) return;
  const int cause = SSL_get_error(ssl_.get(), result);
  if (cause == SSL_ERROR_WANT_READ) return;
  ended_ = true;
  if (cause == SSL_ERROR_ZERO_RETURN) return;
  failure_ = "TLS: " + TakeOpenSslError();
  if (const auto verdict = SSL_get_verify_result(ssl_.get()); verdict != X509_V_OK) {
    failure_ += std::string(": ") + X509_verify_cert_error_string(verdict);
  }
}

}  // namespace keyway
