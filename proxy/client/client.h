#pragma once

#include "common/net/stream.h"
#include "common/resp/request_framer.h"
#include "proxy/client/reply_queue.h"
#include "proxy/commands/base/services.h"

namespace keyway {

// One client's connection: it frames requests, hands them to Dispatch, and writes the replies.
class Client final : public Session, private Stream::Observer, private Chore {
 public:
  class Owner {
   public:
    // Asks for Sweep to be called shortly, and again for as long as it returns true.
    virtual void SweepSoon(Client& client) = 0;
    // The process's buffers are over their limit.
    virtual void RelieveMemory() = 0;
    // The client is closed and nothing refers to it any more. This destroys it.
    virtual void Dispose(Client& client) = 0;

   protected:
    ~Owner() = default;
  };

  Client(Services& services, Owner& owner);
  ~Client();

  void Start(int socket, bool is_unix, const TlsContext* tls);
  // Reads no more, and hangs up once what it has read is answered.
  void Drain();
  // Closes the client for passing a limit, and logs why.
  void Drop(std::string_view reason);
  // Writes replies that have waited too long for the rest of their batch, and gives back the memory
  // of a burst. Returns whether there may be more to do later.
  bool Sweep();
  size_t buffered_bytes() const;

  uint32_t Expect(const Command& command) override;
  void OnReply(uint32_t tag, const Frame& reply) override;
  void Charge(ptrdiff_t bytes) override;
  void Push(Frame message) override;
  void Wake() override { services_.context.loop.Schedule(*this); }
  void Finish() override;
  void Close() override;
  const Stream& stream() const override { return stream_; }

 private:
  // The most requests that one client may have on their way. It starts lower, and falls when
  // replies are large, so that one pipeline cannot make a shard build gigabytes of replies at once.
  static constexpr uint32_t kMaxWindow = 8192;
  static constexpr uint32_t kFirstWindow = 256;

  size_t OnData(Frame input) override;
  size_t TakeRequests(Frame input);
  void OnEnd(std::string_view failure) override;
  void OnWritten() override;
  void Run() override;
  size_t reply_bytes() const {
    return stream_.unsent_bytes() + replies_.early_bytes() + charged_bytes_;
  }
  void Flush();
  void OnLargeReply(size_t bytes);
  void CheckBuffers();
  void RequestSweep();
  RequestLimits Limits() const;

  Services& services_;
  Owner& owner_;
  Stream stream_;
  RequestFramer framer_;
  ReplyQueue replies_;
  size_t charged_bytes_ = 0;
  uint32_t window_ = kFirstWindow;
  uint32_t last_input_ = 0;   // Context::micros
  bool waiting_ = false;      // the request at the head of the input cannot be taken yet
  bool input_ended_ = false;  // what has been read is all there will be
  bool finishing_ = false;    // further input is discarded
  bool withholding_ = false;  // the outbox holds replies for which no write is due
  bool overdue_ = false;      // and did so at the last sweep too
  bool taking_ = false;       // more of the batch may follow the request in hand
  bool swept_ = false;        // the owner will call Sweep
};

}  // namespace keyway
