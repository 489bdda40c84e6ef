#pragma once

#include <functional>
#include <utility>

#include "common/net/handle.h"
#include "common/net/loop.h"

namespace keyway {

// Calls back on the loop for each delivery of a signal.
class Signal {
 public:
  Signal(Loop& loop, int number, std::function<void()> callback) : callback_(std::move(callback)) {
    uv_signal_init(loop.get(), handle_.Create(this));
    const auto deliver = [](uv_signal_t* handle, int) { OwnerOf<Signal>(handle)->callback_(); };
    uv_signal_start(handle_.get(), deliver, number);
  }

 private:
  std::function<void()> callback_;
  Handle<uv_signal_t> handle_;
};

}  // namespace keyway
