#pragma once

#include <cstring>

#include "common/base/ring.h"
#include "common/net/buffer.h"

namespace keyway {

// Bytes waiting to be written. Small frames are copied together and large ones are shared.
// An empty outbox holds no block.
class Outbox {
 public:
  size_t size() const { return sealed_bytes_ + (cursor_ - start_); }
  bool empty() const { return size() == 0; }

  void Append(const Frame& frame) {
    if (frame.worth_sharing()) return Share(frame);
    if (!frame.bytes.empty()) Copy(frame.bytes);
  }

  // Also returns the bytes, for a sender that may have to send them again.
  [[gnu::always_inline]] Slice AppendAndKeep(const Frame& frame) {
    if (frame.worth_sharing()) {
      Share(frame);
      return {*frame.block, frame.bytes};
    }
    const std::string_view copy = Copy(frame.bytes);
    return {open_, copy};
  }

  // The first run of bytes. The outbox must not be empty.
  Frame front() { return sealed_.empty() ? open_frame() : sealed_.front().frame(); }
  // Shows each run of bytes in turn, for as long as `visit` returns true.
  template <typename Visitor>
  void Visit(Visitor visit) {
    for (uint32_t i = sealed_.head(); i != sealed_.tail(); ++i) {
      if (!visit(sealed_[i].frame())) return;
    }
    if (cursor_ != start_) visit(open_frame());
  }
  void Consume(size_t bytes);
  void Clear() { Consume(size()); }

 private:
  Frame open_frame() const { return {{start_, cursor_}, &open_}; }
  std::string_view Copy(std::string_view bytes) {
    if (static_cast<size_t>(limit_ - cursor_) < bytes.size()) Refill(bytes.size());
    char* copy = cursor_;
    cursor_ += bytes.size();
    std::memcpy(copy, bytes.data(), bytes.size());
    return {copy, bytes.size()};
  }
  void Share(const Frame& frame);
  void Refill(size_t size);
  void Seal();

  // The bytes are those of `sealed_`, then start_ to cursor_ in `open_`.
  Ring<Slice> sealed_;
  size_t sealed_bytes_ = 0;
  Block open_;
  char* start_ = nullptr;
  char* cursor_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace keyway
