#include "proxy/admin/http.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include "common/base/text.h"
#include "common/net/stream.h"

namespace keyway {
namespace {

constexpr size_t kNone = std::string_view::npos;

std::string_view Reason(int status) {
  switch (status) {
    case 200:
      return "OK";
    case 401:
      return "Unauthorized";
    case 403:
      return "Forbidden";
    case 404:
      return "Not Found";
    case 405:
      return "Method Not Allowed";
    case 431:
      return "Request Header Fields Too Large";
    case 503:
      return "Service Unavailable";
    default:
      return "Bad Request";
  }
}

std::string EncodeHead(const HttpResponse& response) {
  return fmt::format(
      "HTTP/1.1 {} {}\r\n"
      "Content-Type: {}; charset=utf-8\r\n"
      "Content-Length: {}\r\n"
      "Allow: GET, HEAD\r\n"
      "Cache-Control: no-store\r\n"
      "Content-Security-Policy: default-src 'self'; frame-ancestors 'none'\r\n"
      "X-Content-Type-Options: nosniff\r\n"
      "{}Connection: close\r\n\r\n",
      response.status, Reason(response.status), response.type, response.body.size(),
      response.status == 401 ? "WWW-Authenticate: Basic realm=\"Keyway\"\r\n" : "");
}

std::string DecodeBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  const size_t padding = text.size() - (text.find_last_not_of('=') + 1);
  return size < 0 ? "" : bytes.substr(0, size - padding);
}

std::string PasswordOf(std::string_view authorization) {
  const size_t space = authorization.find(' ');
  const std::string_view scheme = authorization.substr(0, space);
  const std::string_view value = authorization.substr(space + 1);
  if (IsWord(scheme, "bearer")) return std::string(value);
  const std::string login = IsWord(scheme, "basic") ? DecodeBase64(value) : "";
  return login.substr(login.find(':') + 1);
}

std::string HostOf(std::string_view authority) {
  if (authority.starts_with('[')) return ToLower(authority.substr(1, authority.find(']') - 1));
  return ToLower(authority.substr(0, authority.find(':')));
}

HttpRequest ParseRequest(std::string_view target, std::string_view head) {
  HttpRequest request = {.path = std::string(target.substr(0, target.find('?')))};
  for (const std::string_view line : Split(head, '\n')) {
    const size_t colon = line.find(':');
    if (colon == kNone) continue;
    const std::string_view value = Trim(line.substr(colon + 1));
    if (IsWord(line.substr(0, colon), "host")) request.host = HostOf(value);
    if (IsWord(line.substr(0, colon), "authorization")) request.password = PasswordOf(value);
  }
  return request;
}

}  // namespace

class HttpServer::Exchange final : private Stream::Observer {
 public:
  Exchange(HttpServer& server, int socket)
      : server_(server),
        stream_(server.loop_, *this),
        deadline_(server.loop_, [this] { Close(); }) {
    stream_.Adopt(socket, false, nullptr);
    deadline_.Start(kLifetime);
  }

  bool is_open() const { return stream_.is_open(); }

 private:
  size_t OnData(Frame input) override {
    const std::string_view start = input.bytes.substr(0, kMaxHeadBytes);
    const size_t end = std::min(start.find("\n\r\n"), start.find("\n\n"));
    if (end == kNone && start.size() < kMaxHeadBytes) return 0;
    stream_.SetReading(false);
    answer_ = Answer(std::string(end == kNone ? "" : start.substr(0, end)));
    return input.bytes.size();
  }
  void OnEnd(std::string_view) override { Close(); }
  void OnWritten() override {
    if (stream_.unsent_bytes() == 0) Close();
  }

  Task<> Answer(std::string head) {
    const std::string_view first_line = std::string_view(head).substr(0, head.find('\n'));
    const std::vector<std::string_view> words = Split(first_line, ' ');
    HttpResponse response;
    if (head.empty()) {
      response = {431, "the request is too large\n"};
    } else if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) {
      response = {400, "this is Keyway's admin port, which speaks HTTP\n"};
    } else if (words[0] != "GET" && words[0] != "HEAD") {
      response = {405, "the admin port is read-only\n"};
    } else {
      Task<HttpResponse> handled = server_.handler_(ParseRequest(words[1], head));
      response = co_await handled;
    }
    if (!is_open()) co_return;
    if (head.starts_with("HEAD ")) {
      stream_.outbox().Append({EncodeHead(response)});
    } else {
      stream_.outbox().Append({EncodeHead(response) + response.body});
    }
    stream_.Flush();
  }

  void Close() {
    stream_.Close();
    deadline_.Stop();
  }

  HttpServer& server_;
  Stream stream_;
  Timer deadline_;
  Task<> answer_;
};

HttpServer::HttpServer(Loop& loop, Handler handler) : loop_(loop), handler_(std::move(handler)) {}

HttpServer::~HttpServer() = default;

void HttpServer::Serve(int socket) {
  exchanges_.remove_if([](const Exchange& exchange) { return !exchange.is_open(); });
  if (exchanges_.size() >= kMaxConnections) exchanges_.pop_front();
  exchanges_.emplace_back(*this, socket);
}

}  // namespace keyway
