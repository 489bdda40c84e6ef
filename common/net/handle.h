#pragma once

#include <uv.h>

namespace keyway {

// Owns a libuv handle. Closing finishes later, and requests in flight still call back, so the
// handle has an allocation of its own and forgets its owner as soon as it is closed.
template <typename T>
class Handle {
 public:
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { Close(); }

  // Returns a new handle, which the caller must initialise at once.
  T* Create(void* owner) {
    Close();
    handle_ = new T{};
    base()->data = owner;
    return handle_;
  }

  void Close() {
    if (handle_ == nullptr) return;
    base()->data = nullptr;
    uv_close(base(), [](uv_handle_t* closed) { delete reinterpret_cast<T*>(closed); });
    handle_ = nullptr;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  T* get() const { return handle_; }
  uv_handle_t* base() const { return reinterpret_cast<uv_handle_t*>(handle_); }

 private:
  T* handle_ = nullptr;
};

// In a libuv callback: the handle's owner, or null if it has closed the handle.
template <typename Owner, typename T>
Owner* OwnerOf(T* handle) {
  return static_cast<Owner*>(handle->data);
}

}  // namespace keyway
