#pragma once

#include <cstddef>
#include <memory>

namespace keyway {

// Adds to Block::TotalBytes.
void CountBufferBytes(ptrdiff_t bytes);

// Makes a container's memory count as buffers, and so toward their limit.
// NOLINTBEGIN(readability-identifier-naming): the standard library chooses these names
template <typename T>
struct BufferAllocator {
  using value_type = T;

  T* allocate(size_t count) {
    CountBufferBytes(static_cast<ptrdiff_t>(count * sizeof(T)));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* items, size_t count) {
    CountBufferBytes(-static_cast<ptrdiff_t>(count * sizeof(T)));
    std::allocator<T>().deallocate(items, count);
  }
  bool operator==(const BufferAllocator&) const = default;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace keyway
