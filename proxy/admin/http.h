#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "common/async/task.h"
#include "common/net/loop.h"

namespace keyway {

struct HttpRequest {
  std::string path;      // without its query
  std::string host;      // in lower case, without its port
  std::string password;  // a bearer token, or the password of a basic login
};

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string type = "text/plain";
};

// Answers one GET or HEAD on each connection. It runs on an event loop, so a slow client holds no
// thread, and it takes accepted sockets, so its listener can be handed to another process.
class HttpServer {
 public:
  // Past this the oldest is closed, so that idle connections cannot lock a probe out.
  static constexpr size_t kMaxConnections = 32;
  static constexpr size_t kMaxHeadBytes = 16 << 10;
  static constexpr Milliseconds kLifetime{10000};

  using Handler = std::function<Task<HttpResponse>(HttpRequest)>;

  HttpServer(Loop& loop, Handler handler);
  ~HttpServer();

  void Serve(int socket);

 private:
  class Exchange;

  Loop& loop_;
  Handler handler_;
  std::list<Exchange> exchanges_;  // the oldest first
};

}  // namespace keyway
