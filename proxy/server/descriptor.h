#pragma once

#include <unistd.h>

#include <functional>
#include <utility>

#include "common/net/handle.h"
#include "common/net/loop.h"

namespace keyway {

// Owns a file descriptor. Listening sockets are kept apart from libuv's streams, since they and the
// clients they accept pass between threads and processes.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

// Calls back while a descriptor is readable. Stop it before the descriptor is closed.
class ReadWatch {
 public:
  ReadWatch(Loop& loop, std::function<void()> callback)
      : loop_(loop), callback_(std::move(callback)) {}

  void Start(int descriptor) {
    uv_poll_init(loop_.get(), handle_.Create(this), descriptor);
    uv_poll_start(handle_.get(), UV_READABLE,
                  [](uv_poll_t* handle, int, int) { OwnerOf<ReadWatch>(handle)->callback_(); });
  }
  void Stop() { handle_.Close(); }

 private:
  Loop& loop_;
  std::function<void()> callback_;
  Handle<uv_poll_t> handle_;
};

}  // namespace keyway
