#pragma once

#include <coroutine>
#include <memory>
#include <utility>
#include <vector>

#include "common/async/task.h"

namespace keyway {

template <typename T>
class Promise;

// A result that a callback will supply. Await it once, or drop it to ignore the result.
template <typename T = void>
class Future {
 public:
  Future(Future&&) noexcept = default;
  Future& operator=(Future&& other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Future() {
    if (state_) state_->waiter = {};
  }

  bool await_ready() const { return state_->settled; }
  void await_suspend(std::coroutine_handle<> waiter) { state_->waiter = waiter; }
  T await_resume() { return state_->Take(); }

 private:
  friend class Promise<T>;
  struct State : Result<T> {
    bool settled = false;
    std::coroutine_handle<> waiter;
  };
  explicit Future(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// The supplying end of a Future. The first Set or Fail counts, and resumes the waiter before it
// returns. Copies supply the same future.
template <typename T = void>
class Promise {
 public:
  Future<T> future() const { return Future<T>(state_); }

  template <typename... Value>
  void Set(Value&&... value) const {
    if (state_->settled) return;
    if constexpr (sizeof...(Value) > 0) state_->return_value(std::forward<Value>(value)...);
    Settle();
  }

  template <typename Exception>
  void Fail(const Exception& exception) const {
    if (state_->settled) return;
    state_->failure = std::make_exception_ptr(exception);
    Settle();
  }

 private:
  using State = typename Future<T>::State;

  void Settle() const {
    state_->settled = true;
    if (const auto waiter = std::exchange(state_->waiter, {})) waiter.resume();
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Wakes every coroutine that waits for something to happen again.
class Event {
 public:
  Future<> Next() { return waiters_.emplace_back().future(); }
  void Notify() {
    for (const Promise<>& waiter : std::exchange(waiters_, {})) waiter.Set();
  }

 private:
  std::vector<Promise<>> waiters_;
};

}  // namespace keyway
