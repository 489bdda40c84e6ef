#include "common/net/stream.h"

#include <array>

#include "common/base/error.h"
#include "common/net/resolver.h"

namespace keyway {
namespace {

constexpr size_t kFramesPerWrite = 64;
// Keeps each queued write short enough that its end shows that a slow peer is making progress.
constexpr size_t kQueuedWriteBytes = 256 << 10;

thread_local std::array<char, 64 << 10> ciphertext;

struct QueuedWrite {
  uv_write_t request{};
  Block block;
};

struct Dialing {
  uv_connect_t request{};
  Promise<int> status;
};

uv_buf_t ToBuffer(std::string_view bytes) {
  return {.base = const_cast<char*>(bytes.data()), .len = bytes.size()};
}

}  // namespace

void Stream::Create(bool is_unix) {
  Close();
  inbox_ = {};
  tls_.reset();
  Socket* socket = handle_.Create(this);
  if (is_unix) {
    uv_pipe_init(loop_.get(), &socket->pipe, 0);
  } else {
    uv_tcp_init(loop_.get(), &socket->tcp);
    uv_tcp_nodelay(&socket->tcp, 1);
  }
}

void Stream::Adopt(int socket, bool is_unix, const TlsContext* tls) {
  Create(is_unix);
  if (is_unix) {
    uv_pipe_open(&handle_.get()->pipe, socket);
  } else {
    uv_tcp_open(&handle_.get()->tcp, socket);
  }
  Begin(tls, "");
}

Task<> Stream::Connect(Address address, std::shared_ptr<const TlsContext> tls) {
  Require(!address.is_sentinel(), "Sentinel has been asked for the primary's address");
  if (address.tls && !tls) throw Error("TLS toward servers is not set up");
  int status = UV_EAI_NODATA;
  if (address.is_unix()) {
    status = co_await Dial(address.path, nullptr);
  } else {
    const std::vector<sockaddr_storage> candidates = co_await Resolve(loop_, address);
    for (const sockaddr_storage& candidate : candidates) {
      status = co_await Dial(address.path, &candidate);
      if (status == 0) break;
    }
  }
  if (status != 0) {
    Close();
    throw Error(uv_strerror(status));
  }
  Begin(address.tls ? tls.get() : nullptr, address.host);
}

Future<int> Stream::Dial(const std::string& path, const sockaddr_storage* address) {
  Create(address == nullptr);
  auto* dialing = new Dialing;
  dialing->request.data = dialing;
  Future<int> result = dialing->status.future();
  const auto finish = [](uv_connect_t* request, int status) {
    const std::unique_ptr<Dialing> done(static_cast<Dialing*>(request->data));
    if (status != UV_ECANCELED) done->status.Set(status);
  };
  if (address == nullptr) {
    uv_pipe_connect(&dialing->request, &handle_.get()->pipe, path.c_str(), finish);
    return result;
  }
  const int status = uv_tcp_connect(&dialing->request, &handle_.get()->tcp,
                                    reinterpret_cast<const sockaddr*>(address), finish);
  if (status != 0) finish(&dialing->request, status);
  return result;
}

void Stream::Begin(const TlsContext* tls, const std::string& host) {
  connected_ = true;
  SetReading(true);
  if (tls == nullptr) return;
  tls_ = std::make_unique<TlsSession>(*tls, host);
  Flush();
}

void Stream::Close() {
  handle_.Close();
  outbox_.Clear();
  if (tls_) tls_->wire().Clear();
  writing_bytes_ = 0;
  connected_ = reading_ = ended_ = false;
}

void Stream::SetReading(bool reading) {
  if (reading == reading_ || !connected_ || ended_) return;
  reading_ = reading;
  if (!reading) {
    uv_read_stop(&handle_.get()->stream);
    return;
  }
  uv_read_start(
      &handle_.get()->stream,
      [](uv_handle_t* handle, size_t, uv_buf_t* buffer) {
        const std::span<char> space = OwnerOf<Stream>(handle)->ReadSpace();
        *buffer = {.base = space.data(), .len = space.size()};
      },
      [](uv_stream_t* handle, ssize_t size, const uv_buf_t*) {
        OwnerOf<Stream>(handle)->OnRead(size);
      });
}

std::span<char> Stream::ReadSpace() { return tls_ ? ciphertext : inbox_.Reserve(); }

void Stream::OnRead(ssize_t size) {
  if (size <= 0) {
    inbox_.Consume(0);
    if (size < 0) End(size == UV_EOF ? "" : uv_strerror(static_cast<int>(size)));
  } else if (tls_) {
    Decrypt(size);
  } else {
    inbox_.Commit(size);
    Redeliver();
  }
}

void Stream::Decrypt(size_t size) {
  tls_->Receive({ciphertext.data(), size});
  for (bool more = true; more && is_open();) {
    const std::span<char> space = inbox_.Reserve();
    const size_t decrypted = tls_->Decrypt(space);
    more = decrypted == space.size();
    inbox_.Commit(decrypted);
    Redeliver();
  }
  if (!is_open()) return;
  if (!tls_->ended()) return Flush();  // the handshake may have something to say, or be over
  if (writing_bytes_ == 0 && !tls_->wire().empty()) WriteSome(tls_->wire());  // the alert
  if (is_open()) End(tls_->failure());
}

void Stream::Redeliver() {
  inbox_.Consume(inbox_.size() > 0 ? observer_.OnData(inbox_.frame()) : 0);
}

void Stream::End(std::string_view failure) {
  SetReading(false);
  ended_ = true;
  observer_.OnEnd(failure);
}

void Stream::Run() {
  if (!connected_ || writing_bytes_ > 0) return;
  Outbox& wire = tls_ ? tls_->wire() : outbox_;
  bool wrote = false;
  do {
    if (tls_) tls_->Encrypt(outbox_);
    if (wire.empty()) break;
    wrote = true;
  } while (WriteSome(wire));
  if (wrote && is_open()) observer_.OnWritten();
}

// Returns whether the socket took all that it was offered.
bool Stream::WriteSome(Outbox& wire) {
  std::array<iovec, kFramesPerWrite> buffers;
  size_t count = 0;
  size_t offered = 0;
  wire.Visit([&](const Frame& frame) {
    buffers[count++] = {const_cast<char*>(frame.bytes.data()), frame.bytes.size()};
    offered += frame.bytes.size();
    return count < buffers.size();
  });
  // Unlike libuv's write(2), this skips the file layer, which is a twentieth of a small write.
  const msghdr message{.msg_iov = buffers.data(), .msg_iovlen = count};
  const ssize_t written = count == 1
                              ? send(descriptor(), buffers[0].iov_base, offered, MSG_NOSIGNAL)
                              : sendmsg(descriptor(), &message, MSG_NOSIGNAL);
  if (written < 0 && errno != EAGAIN && errno != EINTR) {
    End(uv_strerror(uv_translate_sys_error(errno)));
    return false;
  }
  if (written > 0) wire.Consume(written);
  if (written > 0 && static_cast<size_t>(written) == offered) return true;
  WriteLater(wire);
  return false;
}

void Stream::WriteLater(Outbox& wire) {
  const Frame first = wire.front();
  const uv_buf_t buffer = ToBuffer(first.bytes.substr(0, kQueuedWriteBytes));
  auto* write = new QueuedWrite{.block = *first.block};
  write->request.data = write;
  writing_bytes_ = buffer.len;
  wire.Consume(buffer.len);
  const auto finish = [](uv_write_t* request, int status) {
    auto* stream = OwnerOf<Stream>(request->handle);
    delete static_cast<QueuedWrite*>(request->data);
    if (stream == nullptr) return;
    stream->writing_bytes_ = 0;
    if (status < 0) return stream->End(uv_strerror(status));
    stream->Flush();
    stream->observer_.OnWritten();
  };
  const int status = uv_write(&write->request, &handle_.get()->stream, &buffer, 1, finish);
  if (status == 0) return;
  delete write;
  End(uv_strerror(status));
}

void Stream::SetKeepAlive(std::chrono::seconds idle) {
  if (handle_.base()->type != UV_TCP || idle.count() == 0) return;
  uv_tcp_keepalive(&handle_.get()->tcp, 1, idle.count());
}

int Stream::descriptor() const {
  int descriptor = -1;
  if (is_open()) uv_fileno(handle_.base(), &descriptor);
  return descriptor;
}

std::string Stream::Name(decltype(uv_tcp_getpeername) get) const {
  if (!is_open() || handle_.base()->type != UV_TCP) return "unix:0";
  sockaddr_storage address{};
  int size = sizeof(address);
  get(&handle_.get()->tcp, reinterpret_cast<sockaddr*>(&address), &size);
  return FormatSocketAddress(address);
}

}  // namespace keyway
