#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/async/task.h"
#include "common/net/address.h"
#include "common/net/handle.h"
#include "common/net/inbox.h"
#include "common/net/loop.h"
#include "common/net/outbox.h"
#include "common/net/tls.h"

namespace keyway {

// A TCP or Unix socket, with or without TLS.
class Stream final : private Chore {
 public:
  // An observer may close the stream from a callback, but must not destroy or reopen it there.
  class Observer {
   public:
    // Returns how many bytes it consumed. The rest comes again, with whatever follows it.
    virtual size_t OnData(Frame input) = 0;
    // The peer sends no more. If `failure` is empty, it may still be reading.
    virtual void OnEnd(std::string_view failure) = 0;
    // Output has gone to the kernel.
    virtual void OnWritten() {}

   protected:
    ~Observer() = default;
  };

  Stream(Loop& loop, Observer& observer) : loop_(loop), observer_(observer) {}

  // Takes over an accepted socket. `tls` may be null.
  void Adopt(int socket, bool is_unix, const TlsContext* tls);
  // Tries each of the host's addresses. Uses `tls` if the address asks for it. Throws Error.
  Task<> Connect(Address address, std::shared_ptr<const TlsContext> tls);
  // Tells the peer that nothing more will be sent. Nothing may be unsent.
  void EndOutput() const { shutdown(descriptor(), SHUT_WR); }
  // Drops unsent output. No callback follows.
  void Close();

  // Append to the outbox, then Flush: all that a pass appends goes out in one write.
  Outbox& outbox() { return outbox_; }
  void Flush() { loop_.Schedule(*this); }

  void SetReading(bool reading);
  // Offers the unconsumed input again. Not for use inside OnData.
  void Redeliver();
  void SetKeepAlive(std::chrono::seconds idle);

  bool is_open() const { return static_cast<bool>(handle_); }
  size_t unread_bytes() const { return inbox_.size(); }
  size_t unsent_bytes() const {
    return outbox_.size() + writing_bytes_ + (tls_ ? tls_->wire().size() : 0);
  }
  int descriptor() const;
  std::string PeerName() const { return Name(uv_tcp_getpeername); }
  std::string LocalName() const { return Name(uv_tcp_getsockname); }

 private:
  union Socket {
    uv_stream_t stream;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
  };

  void Create(bool is_unix);
  Future<int> Dial(const std::string& path, const sockaddr_storage* address);
  void Begin(const TlsContext* tls, const std::string& host);
  std::span<char> ReadSpace();
  void OnRead(ssize_t size);
  void Decrypt(size_t size);
  void End(std::string_view failure);
  void Run() override;
  bool WriteSome(Outbox& wire);
  void WriteLater(Outbox& wire);
  std::string Name(decltype(uv_tcp_getpeername) get) const;

  Loop& loop_;
  Observer& observer_;
  Handle<Socket> handle_;
  Inbox inbox_;
  Outbox outbox_;
  std::unique_ptr<TlsSession> tls_;
  size_t writing_bytes_ = 0;  // handed to libuv, because the socket was full
  bool connected_ = false;
  bool reading_ = false;
  bool ended_ = false;
};

}  // namespace keyway
