#include "proxy/client/client.h"

#include <spdlog/spdlog.h>

#include "proxy/commands/dispatch.h"

namespace keyway {
namespace {

// A client whose next request must wait is read no further than this.
constexpr size_t kWaitingInputBytes = 32 << 10;
// This much is worth a write even in the middle of a batch.
constexpr size_t kFlushBytes = 128 << 10;
constexpr size_t kLargeReplyBytes = 8 << 10;
// The bytes of replies that a client's window is meant to hold.
constexpr size_t kWindowBytes = 32 << 20;
// A server's query buffer also holds the start of the next request on a shared link.
constexpr size_t kQueryBufferMarginBytes = 64 << 10;
constexpr uint32_t kMinWindow = 2;
// A client with less than this buffered is not looked at when memory is short.
constexpr size_t kNoticeableBytes = 256 << 10;
constexpr Milliseconds kShrinkDelay{500};
constexpr size_t kKeptArguments = 1 << 16;

// Requests are taken one at a time, so a thread's clients share the space for their arguments.
thread_local Request scratch;

}  // namespace

Client::Client(Services& services, Owner& owner)
    : services_(services), owner_(owner), stream_(services.context.loop, *this) {
  id = ++services.context.process.last_client_id;
  created = last_active = services.context.loop.now();
}

Client::~Client() { services_.router.Forget(*this); }

void Client::Start(int socket, bool is_unix, const TlsContext* tls) {
  services_.SetProfile(*this, {}, on_reader_endpoint);
  services_.sessions[id] = this;
  stream_.Adopt(socket, is_unix, tls);
  stream_.SetKeepAlive(services_.context.config->limits.tcp_keepalive);
}

size_t Client::OnData(Frame input) {
  Context& context = services_.context;
  last_active = context.loop.now();
  const size_t taken = waiting_ ? 0 : TakeRequests(input);
  context.stats.bytes_from_clients += taken;
  if (finishing_) return input.bytes.size();
  const size_t left = input.bytes.size() - taken;
  // A blocked client is read on, since that is the only way to see it leave.
  const size_t limit = blocked ? context.config->limits.request_bytes : kWaitingInputBytes;
  if (waiting_ && left > limit) stream_.SetReading(false);
  if (left > kNoticeableBytes) CheckBuffers();
  return taken;
}

size_t Client::TakeRequests(Frame input) {
  Context& context = services_.context;
  context.ReadClock();
  const uint32_t cycle = context.micros - std::exchange(last_input_, context.micros);
  uint32_t taken = 0;
  Request& request = scratch;
  std::string_view rest = input.bytes;
  const RequestLimits limits = Limits();
  taking_ = true;
  while (!rest.empty() && !finishing_) {
    waiting_ = unanswered >= window_ || errand.running();
    if (waiting_) break;
    const RequestFramer::Status status = framer_.Next(rest, limits, request);
    if (status == RequestFramer::Status::kIncomplete) break;
    if (status == RequestFramer::Status::kError) {
      ++context.stats.protocol_errors;
      OnReply(Expect(services_.table().unknown()), Frame(resp::ErrorReply(request.error)));
      Finish();
      break;
    }
    const bool in_place = request.wire.data() == rest.data();
    const Frame wire({request.wire.data(), request.wire.size()}, in_place ? input.block : nullptr);
    waiting_ =
        !request.args.empty() && Dispatch(services_, *this, request.args, wire) == Outcome::kWait;
    if (waiting_) break;
    rest.remove_prefix(request.input_bytes);
    ++taken;
  }
  const size_t bytes = input.bytes.size() - rest.size();
  if (!errand.running()) {
    context.pacer.OnClientInput(last_input_, {cycle, taken, bytes},
                                context.topology->shards.size());
  }
  taking_ = false;
  replies_.EndBatch();
  if (withholding_ && (unanswered == 0 || blocked)) Flush();
  if (withholding_ || replies_.is_large()) RequestSweep();
  if (transaction && transaction->requests.size() > kNoticeableBytes) CheckBuffers();
  if (request.args.capacity() > kKeptArguments) request = {};
  return bytes;
}

RequestLimits Client::Limits() const {
  const ServerFacts& facts = services_.context.topology->facts;
  const Config& config = *services_.context.config;
  return {.max_bulk_bytes = facts.max_bulk_bytes,
          .max_request_bytes = std::min(config.limits.request_bytes,
                                        facts.max_request_bytes - kQueryBufferMarginBytes),
          .logged_in = user || !facts.needs_password || config.default_client};
}

uint32_t Client::Expect(const Command& command) {
  ++unanswered;
  last_command = &command;
  return replies_.Expect(command.traffic, services_.context.micros);
}

void Client::OnReply(uint32_t tag, const Frame& reply) {
  --unanswered;
  if (!stream_.is_open()) {
    if (unanswered == 0) Wake();
    return;
  }
  services_.context.stats.bytes_to_clients += reply.bytes.size();
  Outbox& outbox = stream_.outbox();
  const bool ends_batch = replies_.Fill(tag, reply, services_.context.micros, outbox) && !taking_;
  if (ends_batch || outbox.size() > kFlushBytes) {
    Flush();
  } else if (!withholding_) {
    withholding_ = true;
    if (!taking_) RequestSweep();
  }
  if (reply.bytes.size() > kLargeReplyBytes) {
    OnLargeReply(reply.bytes.size());
  } else if (window_ < kMaxWindow) {
    ++window_;
  }
  if (waiting_ && (unanswered == 0 || unanswered == window_ / 2)) Wake();
}

void Client::Flush() {
  withholding_ = overdue_ = false;
  stream_.Flush();
  CheckBuffers();
}

void Client::OnLargeReply(size_t bytes) {
  window_ = std::clamp<uint32_t>(kWindowBytes / bytes, kMinWindow, window_ + 1);
  CheckBuffers();
}

void Client::Charge(ptrdiff_t bytes) {
  charged_bytes_ += bytes;
  if (bytes > static_cast<ptrdiff_t>(kLargeReplyBytes)) OnLargeReply(bytes);
}

void Client::Push(Frame message) {
  if (!stream_.is_open()) return;
  services_.context.stats.bytes_to_clients += message.bytes.size();
  stream_.outbox().Append(message);
  stream_.Flush();
  CheckBuffers();
}

size_t Client::buffered_bytes() const {
  return stream_.unread_bytes() + reply_bytes() + (transaction ? transaction->requests.size() : 0);
}

// Reading is not stopped for unread replies: most clients write a whole pipeline before they read,
// and would never finish.
void Client::CheckBuffers() {
  if (buffered_bytes() < kNoticeableBytes) return;
  const keyway::Limits& limits = services_.context.config->limits;
  if (reply_bytes() > limits.reply_buffer_bytes) {
    return Drop("its unread replies passed limits.reply_buffer_bytes");
  }
  if (!user && stream_.unsent_bytes() > kNoticeableBytes) {
    return Drop("it has not logged in, and does not read its replies");
  }
  if (Block::TotalBytes() > limits.total_buffer_bytes) owner_.RelieveMemory();
}

void Client::Run() {
  if (stream_.is_open()) {
    waiting_ = false;
    stream_.Redeliver();
    if (!input_ended_ && (!waiting_ || blocked)) stream_.SetReading(true);
    const bool done = unanswered == 0 && !waiting_ && stream_.unsent_bytes() == 0;
    if (done && (input_ended_ || finishing_)) Close();
  }
  if (stream_.is_open()) return;
  if (std::exchange(blocked, false)) {
    errand = {};
    --unanswered;
  }
  if (unanswered > 0) return;
  services_.Release(*this);
  owner_.Dispose(*this);
}

void Client::OnEnd(std::string_view failure) {
  if (!failure.empty()) return Close();
  input_ended_ = true;
  hung_up = true;
  for (Link* link : std::exchange(blocked_links, {})) link->Abandon();
  Wake();
}

void Client::OnWritten() {
  if (input_ended_ || finishing_) Wake();
}

void Client::Drain() {
  input_ended_ = true;
  stream_.SetReading(false);
  Wake();
}

void Client::Finish() {
  finishing_ = true;
  Wake();
}

void Client::Drop(std::string_view reason) {
  if (!stream_.is_open()) return;
  spdlog::warn("Closing client {} at {}: {}.", id, stream_.PeerName(), reason);
  ++services_.context.stats.clients_dropped;
  Close();
}

// The client lives on until the shards have answered all that names it.
void Client::Close() {
  if (!stream_.is_open()) return;
  finishing_ = true;
  stream_.Close();
  replies_.Clear();
  services_.sessions.erase(id);
  --services_.context.process.clients;
  Wake();
}

void Client::RequestSweep() {
  if (!std::exchange(swept_, true)) owner_.SweepSoon(*this);
}

bool Client::Sweep() {
  if (overdue_) {
    withholding_ = false;
    stream_.Flush();
  }
  overdue_ = withholding_;
  if (services_.context.loop.now() - last_active > kShrinkDelay) replies_.Shrink();
  swept_ = withholding_ || replies_.is_large();
  return swept_;
}

}  // namespace keyway
