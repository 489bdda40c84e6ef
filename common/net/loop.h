#pragma once

#include <uv.h>

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "common/async/future.h"
#include "common/async/task.h"
#include "common/net/handle.h"

namespace keyway {

using Milliseconds = std::chrono::milliseconds;

// Work to do once before the loop next waits, however often it was asked for. This is how each
// socket comes to be written once a pass.
class Chore {
 public:
  Chore() = default;
  Chore(const Chore&) = delete;
  Chore& operator=(const Chore&) = delete;
  virtual void Run() = 0;

 protected:
  ~Chore();

 private:
  friend class Loop;
  std::vector<Chore*>* queue_ = nullptr;  // set while it is due
  size_t index_ = 0;
};

// An event loop. It must outlive all that uses it. Only Post may be called from another thread.
class Loop {
 public:
  Loop();
  ~Loop();

  // Runs until Stop.
  void Run();
  void Stop();

  // Runs until the task ends, and returns what it returned. Nothing else may call Stop meanwhile.
  template <typename T>
  T Wait(Task<T> task) {
    if (task.running()) {
      task = StopAfter(std::move(task));
      Run();
    }
    return task.await_resume();
  }

  void Schedule(Chore& chore) {
    if (chore.queue_ != nullptr) return;
    chore.queue_ = &chores_;
    chore.index_ = chores_.size();
    chores_.push_back(&chore);
  }

  // Calls `work` once the current callback has returned, before the loop waits.
  void Defer(std::function<void()> work) { deferred_.push_back(std::move(work)); }

  // Calls `work` on this loop's thread. Posts from one thread keep their order.
  void Post(std::function<void()> work);

  // Calls `work` last of all before each wait. It must schedule nothing.
  void OnIdle(std::function<void()> work) { on_idle_ = std::move(work); }

  // A monotonic clock, read once a pass.
  Milliseconds now() const { return Milliseconds(uv_now(&loop_)); }
  uv_loop_t* get() { return &loop_; }

 private:
  template <typename T>
  Task<T> StopAfter(Task<T> task) {
    const std::unique_ptr<uv_loop_t, decltype(&uv_stop)> stop_at_end(&loop_, uv_stop);
    co_return co_await task;
  }

  void BeforeWaiting();
  void RunPosted();

  uv_loop_t loop_{};
  Handle<uv_prepare_t> before_waiting_;
  Handle<uv_async_t> wake_;
  std::vector<Chore*> chores_;
  std::vector<std::function<void()>> deferred_;
  std::function<void()> on_idle_;
  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;  // guarded by mutex_
};

// Calls back on its loop until it is stopped or destroyed.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> callback);

  void Start(Milliseconds delay) { Start(delay, Milliseconds(0)); }
  void Repeat(Milliseconds period) { Start(period, period); }
  void Stop() { uv_timer_stop(handle_.get()); }
  bool active() const { return uv_is_active(handle_.base()) != 0; }

 private:
  void Start(Milliseconds delay, Milliseconds period);

  std::function<void()> callback_;
  Handle<uv_timer_t> handle_;
};

Task<> Sleep(Loop& loop, Milliseconds duration);

}  // namespace keyway
