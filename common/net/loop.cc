#include "common/net/loop.h"

#include <algorithm>
#include <csignal>

#include "common/base/error.h"

namespace keyway {

Chore::~Chore() {
  if (queue_ != nullptr) (*queue_)[index_] = nullptr;
}

Loop::Loop() {
  std::signal(SIGPIPE, SIG_IGN);  // libuv writes with write(2)
  if (const int status = uv_loop_init(&loop_); status != 0) {
    throw Error(std::string("cannot start an event loop: ") + uv_strerror(status));
  }
  uv_prepare_init(&loop_, before_waiting_.Create(this));
  uv_prepare_start(before_waiting_.get(),
                   [](uv_prepare_t* handle) { OwnerOf<Loop>(handle)->BeforeWaiting(); });
  uv_async_init(&loop_, wake_.Create(this),
                [](uv_async_t* handle) { OwnerOf<Loop>(handle)->RunPosted(); });
}

Loop::~Loop() {
  deferred_.clear();
  posted_.clear();
  before_waiting_.Close();
  wake_.Close();
  // A pending Stop ends the first run early.
  while (uv_run(&loop_, UV_RUN_DEFAULT) != 0) continue;
  uv_loop_close(&loop_);
}

void Loop::Run() { uv_run(&loop_, UV_RUN_DEFAULT); }

void Loop::Stop() { uv_stop(&loop_); }

void Loop::Post(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  posted_.push_back(std::move(work));
  uv_async_send(wake_.get());
}

void Loop::BeforeWaiting() {
  while (!chores_.empty() || !deferred_.empty()) {
    for (const auto& work : std::exchange(deferred_, {})) work();
    // NOLINTNEXTLINE(modernize-loop-convert): a chore may schedule others
    for (size_t i = 0; i < chores_.size(); ++i) {
      Chore* chore = chores_[i];
      if (chore == nullptr) continue;
      chore->queue_ = nullptr;
      chore->Run();
    }
    chores_.clear();
  }
  if (on_idle_) on_idle_();
}

void Loop::RunPosted() {
  std::vector<std::function<void()>> posted;
  {
    const std::lock_guard lock(mutex_);
    posted.swap(posted_);
  }
  for (const auto& work : posted) work();
}

Timer::Timer(Loop& loop, std::function<void()> callback) : callback_(std::move(callback)) {
  uv_timer_init(loop.get(), handle_.Create(this));
}

void Timer::Start(Milliseconds delay, Milliseconds period) {
  const auto fire = [](uv_timer_t* handle) {
    const auto callback = OwnerOf<Timer>(handle)->callback_;  // it may destroy the timer
    callback();
  };
  // A timer that keeps restarting with no delay would starve I/O in libuv 1.44.
  uv_timer_start(handle_.get(), fire, std::max<int64_t>(delay.count(), 1), period.count());
}

Task<> Sleep(Loop& loop, Milliseconds duration) {
  const Promise<> elapsed;
  Timer timer(loop, [elapsed] { elapsed.Set(); });
  timer.Start(duration);
  co_await elapsed.future();
}

}  // namespace keyway
