#include "common/net/connection.h"

#include <algorithm>

namespace keyway {
namespace {

constexpr Milliseconds kWatchdogTick{100};
constexpr size_t kMaxUnsentBytes = 2 << 20;

bool IsUnsolicited(const Reply& reply) {
  return reply.kind == Reply::Kind::kPush && !reply[0].text.ends_with("subscribe");
}

}  // namespace

std::string EncodeHello(Protocol protocol, const Credentials& credentials, std::string_view name) {
  const int version = static_cast<int>(protocol);
  if (credentials == Credentials()) return resp::Encode("HELLO", version, "SETNAME", name);
  const std::string user = credentials.user.empty() ? "default" : credentials.user;
  return resp::Encode("HELLO", version, "AUTH", user, credentials.password, "SETNAME", name);
}

Task<std::unique_ptr<Connection>> Connection::Open(Loop& loop, Address address, Access access,
                                                   std::string name, Protocol protocol) {
  auto connection = std::make_unique<Connection>(loop, address, access.timeout);
  Future<Reply> greeting = connection->Send("", false);  // Dial sends the request
  connection->dial_ = connection->Dial(access.tls, EncodeHello(protocol, access.credentials, name));
  connection->hello_ = co_await greeting;
  const std::string& text = connection->hello_.text;
  if (text.starts_with("ERR unknown command")) {  // which would repeat the password
    throw ServerError(address, "ERR no HELLO command; Keyway needs Redis 7.0 or later");
  }
  if (connection->hello_.is_error()) throw ServerError(address, text);
  co_return connection;
}

Connection::Connection(Loop& loop, Address address, Milliseconds timeout)
    : loop_(loop),
      address_(std::move(address)),
      timeout_(timeout),
      stream_(loop, *this),
      watchdog_(loop, [this] { CheckSilence(); }) {}

Connection::~Connection() { Close(); }

Task<> Connection::Dial(std::shared_ptr<const TlsContext> tls, std::string hello) {
  try {
    co_await stream_.Connect(address_, tls);
  } catch (const Error& error) {
    Close(error.what());
  }
  if (!is_open()) co_return;
  stream_.outbox().Append({hello});
  stream_.Flush();
}

Future<Reply> Connection::Send(std::string_view request, bool throw_errors) {
  const Promise<Reply> promise;
  if (!is_open()) {
    promise.Fail(ConnectionLost(failure_));
    return promise.future();
  }
  if (pending_.empty()) silence_ = {};
  if (!watchdog_.active()) watchdog_.Repeat(kWatchdogTick);
  pending_.push_back({promise, throw_errors});
  stream_.outbox().Append(request);
  stream_.Flush();
  return promise.future();
}

Future<Reply> Connection::SendBatch(std::string_view requests, uint32_t count) {
  Require(!on_push_, "no push comes between the replies to a batch");
  Future<Reply> answer = Send(requests, false);
  if (is_open()) pending_.back().batch = count;
  return answer;
}

Task<> Connection::SendPart(std::string_view part) {
  if (is_open()) {
    stream_.outbox().Append(part);
    stream_.Flush();
  }
  for (Milliseconds waited{0}; is_open() && stream_.unsent_bytes() > kMaxUnsentBytes; ++waited) {
    if (waited > timeout_) Close("it stopped reading");
    co_await Sleep(loop_, Milliseconds(1));
  }
  if (!is_open()) throw ConnectionLost(failure_);
}

Future<> Connection::Closed() {
  const Promise<> promise;
  if (is_open()) {
    on_close_.push_back(promise);
  } else {
    promise.Set();
  }
  return promise.future();
}

void Connection::Close(std::string_view reason) {
  if (!is_open()) return;
  failure_ = address_.ToString() + ": " + std::string(reason);
  stream_.Close();
  watchdog_.Stop();
  loop_.Defer([pending = std::exchange(pending_, {}), watchers = std::exchange(on_close_, {}),
               failure = failure_] {
    for (const Pending& request : pending) request.promise.Fail(ConnectionLost(failure));
    for (const Promise<>& watcher : watchers) watcher.Set();
  });
}

// Waiters are resumed later, from the loop, since one of them may destroy this connection.
size_t Connection::OnData(Frame input) {
  silence_ = {};
  std::vector<std::pair<Pending, Reply>> answered;
  std::string_view rest = input.bytes;
  std::string fault;
  try {
    while (!rest.empty()) {
      const uint32_t batch = pending_.empty() ? 0 : pending_.front().batch;
      const size_t size = framer_.Measure(rest, std::max(batch, 1U));
      if (size == ReplyFramer::kIncomplete) break;
      if (size == ReplyFramer::kMalformed) throw Error("it does not speak the Redis protocol");
      const std::string_view wire = rest.substr(0, size);
      Reply reply = batch > 0 ? Reply{.kind = Reply::Kind::kString, .text = std::string(wire)}
                              : Reply::Decode(wire);
      rest.remove_prefix(size);
      if (IsUnsolicited(reply)) {
        if (on_push_) on_push_(std::move(reply));
        continue;
      }
      if (pending_.empty()) throw Error("unexpected reply " + reply.text);
      answered.emplace_back(std::move(pending_.front()), std::move(reply));
      pending_.pop_front();
    }
  } catch (const Error& error) {
    fault = error.what();
  }
  loop_.Defer([answered = std::move(answered), server = address_]() mutable {
    for (auto& [request, reply] : answered) {
      if (reply.is_error() && request.throw_errors) {
        request.promise.Fail(ServerError(server, reply.text));
      } else {
        request.promise.Set(std::move(reply));
      }
    }
  });
  if (!fault.empty()) Close(fault);
  return input.bytes.size() - rest.size();
}

void Connection::OnEnd(std::string_view failure) {
  Close(failure.empty() ? "connection closed by the server" : failure);
}

void Connection::OnWritten() {
  if (stream_.unsent_bytes() > 0) silence_ = {};  // a large request is still on its way
}

void Connection::CheckSilence() {
  if (pending_.empty()) return watchdog_.Stop();
  silence_ += kWatchdogTick;
  if (silence_ <= timeout_) return;
  dial_ = {};
  Close("no answer within " + std::to_string(timeout_.count()) + " ms");
}

}  // namespace keyway
