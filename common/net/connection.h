#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "common/async/future.h"
#include "common/base/error.h"
#include "common/net/stream.h"
#include "common/resp/encode.h"
#include "common/resp/reply.h"
#include "common/resp/reply_framer.h"

namespace keyway {

// The server cannot be reached, or the connection broke. What was in flight may or may not have
// run.
class ConnectionLost : public Error {
 public:
  using Error::Error;
};

// The server answered with an error.
class ServerError : public Error {
 public:
  ServerError(const Address& server, const std::string& text)
      : Error(server.ToString() + " answered: " + text), reply(text) {}

  std::string reply;  // such as "OOM command not allowed ..."
};

// How to reach servers and log in.
struct Access {
  Credentials credentials;
  std::shared_ptr<const TlsContext> tls;  // for addresses that ask for TLS
  // How long a server may stay silent while it owes a reply.
  Milliseconds timeout{5000};
};

// The request that chooses the protocol, logs in and names a connection.
std::string EncodeHello(Protocol protocol, const Credentials& credentials, std::string_view name);

// A connection to one server, for code that wants decoded replies: everything but the data path.
// Requests are pipelined: send several, then await each. It does not reconnect.
class Connection final : private Stream::Observer {
 public:
  // Throws ConnectionLost, or ServerError if the login is refused.
  static Task<std::unique_ptr<Connection>> Open(Loop& loop, Address address, Access access,
                                                std::string name,
                                                Protocol protocol = Protocol::kResp2);

  Connection(Loop& loop, Address address, Milliseconds timeout);
  ~Connection();

  // Takes what resp::Encode takes. An error reply is a value; only ConnectionLost is thrown.
  template <typename... Arguments>
  Future<Reply> Try(const Arguments&... arguments) {
    return Send(resp::Encode(arguments...), false);
  }
  // Likewise, but an error reply throws ServerError.
  template <typename... Arguments>
  Future<Reply> Call(const Arguments&... arguments) {
    return Send(resp::Encode(arguments...), true);
  }
  Future<Reply> Send(std::string_view request, bool throw_errors);
  // Sends `count` requests, at least one. The answer's `text` is their replies, not decoded.
  Future<Reply> SendBatch(std::string_view requests, uint32_t count);
  // Sends the start of a request that is too large to hold, and ends when most of it has left.
  // Send sends the last part. Nothing else may be sent in between.
  Task<> SendPart(std::string_view part);

  // Receives RESP3 pushes, each before any later reply. It must not destroy the connection.
  // The confirmation of a SUBSCRIBE to one channel is that request's reply instead.
  void OnPush(std::function<void(Reply)> handler) { on_push_ = std::move(handler); }
  // Ends when the connection does.
  Future<> Closed();
  // Fails what is in flight with ConnectionLost.
  void Close(std::string_view reason = "closed by this side");

  void set_timeout(Milliseconds timeout) { timeout_ = timeout; }
  bool is_open() const { return failure_.empty(); }
  const Address& address() const { return address_; }
  // What HELLO answered: "server", "version", "id", "mode" and "role".
  const Reply& hello() const { return hello_; }

 private:
  struct Pending {
    Promise<Reply> promise;
    bool throw_errors = false;
    uint32_t batch = 0;  // if not 0, this many replies make one answer
  };

  Task<> Dial(std::shared_ptr<const TlsContext> tls, std::string hello);
  size_t OnData(Frame input) override;
  void OnEnd(std::string_view failure) override;
  void OnWritten() override;
  void CheckSilence();

  Loop& loop_;
  Address address_;
  Milliseconds timeout_;
  Stream stream_;
  ReplyFramer framer_;
  std::deque<Pending> pending_;
  std::function<void(Reply)> on_push_;
  std::vector<Promise<>> on_close_;
  Timer watchdog_;
  // Counted in ticks, not read off a clock, so that a pause of this process is not held against
  // the server.
  Milliseconds silence_{0};
  std::string failure_;
  Reply hello_;
  Task<> dial_;
};

}  // namespace keyway
