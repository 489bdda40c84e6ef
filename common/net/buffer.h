#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

namespace keyway {

// A counted reference to pooled memory. A block and all references to it stay on one thread.
class Block {
 public:
  Block() = default;
  explicit Block(size_t min_capacity);
  Block(const Block& other) : header_(other.header_) {
    if (header_ != nullptr) ++header_->references;
  }
  Block(Block&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Block& operator=(Block other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Block() {
    if (header_ != nullptr && --header_->references == 0) Recycle(header_);
  }

  explicit operator bool() const { return header_ != nullptr; }
  bool operator==(const Block&) const = default;
  bool unique() const { return header_->references == 1; }
  size_t capacity() const { return header_->capacity; }
  char* begin() const { return reinterpret_cast<char*>(header_ + 1); }
  char* end() const { return begin() + capacity(); }

  // Replaces this block by one that starts with `content`, which lies in it, and has room for at
  // least `room` more bytes. Repeated growth takes linear time, and a good guess at the final
  // capacity (a power of two, or 0) can save its copying.
  void Grow(std::string_view content, size_t room, size_t likely_capacity);

  // The bytes in all threads' blocks, those in pools included.
  static size_t TotalBytes();
  // Frees the blocks that this thread's pool has not needed since the last call. Returns their
  // size.
  static size_t TrimPool();

 private:
  friend class BlockPool;
  struct Header {
    size_t references;
    size_t capacity;
  };
  static void Recycle(Header* header);

  Header* header_ = nullptr;
};

// Borrowed bytes. If they lie in a block, whoever needs them longer may share it instead of
// copying.
struct Frame {
  Frame() = default;
  Frame(std::string_view view, const Block* home = nullptr) : bytes(view), block(home) {}

  Frame Part(std::string_view part) const { return {part, block}; }
  // A reference is cheaper than a copy unless the bytes are few, but it pins their whole block.
  bool worth_sharing() const {
    constexpr size_t kFewBytes = 4 << 10;
    constexpr size_t kManyBytes = 32 << 10;
    constexpr size_t kMostPinnedPerByte = 8;
    return bytes.size() >= kFewBytes && block != nullptr &&
           (bytes.size() >= kManyBytes || bytes.size() * kMostPinnedPerByte >= block->capacity());
  }

  std::string_view bytes;
  const Block* block = nullptr;
};

// Bytes that stay valid for as long as this does.
struct Slice {
  Frame frame() const { return {bytes, &block}; }

  Block block;
  std::string_view bytes;
};

// Turns frames into slices, packing small ones together.
class Arena {
 public:
  Slice Keep(const Frame& frame) {
    if (frame.worth_sharing()) return {*frame.block, frame.bytes};
    const size_t size = frame.bytes.size();
    if (static_cast<size_t>(limit_ - cursor_) < size) Refill(size);
    std::memcpy(cursor_, frame.bytes.data(), size);
    cursor_ += size;
    return {block_, {cursor_ - size, size}};
  }

  void Release() { *this = {}; }

 private:
  void Refill(size_t size);

  Block block_;
  char* cursor_ = nullptr;
  char* limit_ = nullptr;
};

}  // namespace keyway
