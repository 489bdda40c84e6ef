#pragma once

#include <coroutine>
#include <exception>
#include <list>
#include <optional>
#include <utility>

namespace keyway {

// The value or exception that some work ended with.
template <typename T>
struct Result {
  void return_value(T result) { value.emplace(std::move(result)); }
  T Take() {
    if (failure) std::rethrow_exception(failure);
    return std::move(*value);
  }

  std::optional<T> value;
  std::exception_ptr failure;
};

template <>
struct Result<void> {
  void return_void() {}
  void Take() const {
    if (failure) std::rethrow_exception(failure);
  }

  std::exception_ptr failure;
};

// A coroutine on one thread. It starts at once, so several tasks run side by side until each is
// awaited. Destroying a task cancels it where it is suspended; never destroy one that is running.
//
// A reference parameter must outlive the task. GCC 12 destroys aggregate and lambda temporaries
// twice when they are made inside a co_await expression, so give those a name first.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : Result<T> {
    struct ResumeWaiter : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        const std::coroutine_handle<> next = self.promise().waiter;
        return next ? next : std::noop_coroutine();
      }
    };

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    ResumeWaiter final_suspend() noexcept { return {}; }
    void unhandled_exception() { this->failure = std::current_exception(); }

    std::coroutine_handle<> waiter;
  };

  Task() = default;
  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Whether it has started and not yet ended.
  bool running() const { return handle_ && !handle_.done(); }

  bool await_ready() const { return handle_.done(); }
  void await_suspend(std::coroutine_handle<> waiter) { handle_.promise().waiter = waiter; }
  T await_resume() { return handle_.promise().Take(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// Owns tasks that nobody awaits, and cancels them when it dies. They must not throw.
class TaskSet {
 public:
  void Add(Task<> task) {
    if (tasks_.size() >= sweep_at_) {
      tasks_.remove_if([](const Task<>& other) { return !other.running(); });
      sweep_at_ = 2 * tasks_.size() + 1;
    }
    tasks_.push_back(Supervise(std::move(task)));
  }

 private:
  static Task<> Supervise(Task<> task) {
    try {
      co_await task;
    } catch (...) {
      std::terminate();
    }
  }

  std::list<Task<>> tasks_;
  size_t sweep_at_ = 1;
};

}  // namespace keyway
