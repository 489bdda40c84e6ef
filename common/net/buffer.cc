#include "common/net/buffer.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <vector>

#include "common/base/error.h"
#include "common/net/buffer_allocator.h"

namespace keyway {
namespace {

constexpr size_t kSmallestBytes = 256;
constexpr size_t kArenaBytes = 16 << 10;
// Faulting fresh pages in costs more than all else that is done with a large value.
constexpr size_t kLargestPooledBytes = 256 << 20;
constexpr size_t kMaxPoolBytes = 512 << 20;
// The allocator can mostly extend or remap a block this large instead of copying it.
constexpr size_t kRemappedBytes = 2 << 20;
// How many times its content a block may grow to at once, on a guess.
constexpr size_t kMostAhead = 128;

std::atomic<size_t> total_bytes = 0;

}  // namespace

// One thread's spare blocks, by size in powers of two.
class BlockPool {
 public:
  using Header = Block::Header;

  ~BlockPool() {
    Trim();
    Trim();
  }

  static Header* Resize(Header* header, size_t capacity) {
    total_bytes += capacity - (header != nullptr ? header->capacity : 0);
    header = static_cast<Header*>(std::realloc(header, sizeof(Header) + capacity));
    Require(header != nullptr, "there is memory for a buffer");
    *header = {1, capacity};
    return header;
  }

  Header* Take(size_t capacity) {
    if (capacity > kLargestPooledBytes) return Resize(nullptr, capacity);
    capacity = std::bit_ceil(std::max(capacity, kSmallestBytes));
    Shelf& shelf = shelves_[std::countr_zero(capacity)];
    if (shelf.spares.empty()) return Resize(nullptr, capacity);
    Header* header = shelf.spares.back();
    shelf.spares.pop_back();
    shelf.unused = std::min(shelf.unused, shelf.spares.size());
    bytes_ -= capacity;
    header->references = 1;
    return header;
  }

  bool HasSpare(size_t capacity) const {
    return capacity <= kLargestPooledBytes && !shelves_[std::countr_zero(capacity)].spares.empty();
  }

  void Give(Header* header) {
    if (header->capacity > kLargestPooledBytes || bytes_ + header->capacity > kMaxPoolBytes) {
      return Free(header);
    }
    bytes_ += header->capacity;
    shelves_[std::countr_zero(header->capacity)].spares.push_back(header);
  }

  size_t Trim() {
    const size_t before = bytes_;
    for (Shelf& shelf : shelves_) {
      for (; shelf.unused > 0; --shelf.unused) {
        bytes_ -= shelf.spares.back()->capacity;
        Free(shelf.spares.back());
        shelf.spares.pop_back();
      }
      shelf.unused = shelf.spares.size();
    }
    return before - bytes_;
  }

 private:
  struct Shelf {
    std::vector<Header*> spares;
    size_t unused = 0;  // the fewest spares there have been since the last trim
  };

  static void Free(Header* header) {
    total_bytes -= header->capacity;
    std::free(header);
  }

  std::array<Shelf, std::bit_width(kLargestPooledBytes)> shelves_;
  size_t bytes_ = 0;
};

namespace {
thread_local BlockPool pool;
}  // namespace

Block::Block(size_t min_capacity) : header_(pool.Take(min_capacity)) {}

void Block::Recycle(Header* header) { pool.Give(header); }

void Block::Grow(std::string_view content, size_t room, size_t likely_capacity) {
  const size_t size = content.size();
  // Only memory that is already there is taken ahead of the bytes that will fill it.
  const bool guess = likely_capacity >= size + room && likely_capacity <= size * kMostAhead &&
                     pool.HasSpare(likely_capacity);
  if (!guess && capacity() >= kRemappedBytes && unique() && content.data() == begin()) {
    const size_t needed = std::max(capacity(), size + size / 8 + room);
    const bool pooled = needed <= kLargestPooledBytes;
    header_ = BlockPool::Resize(header_, pooled ? std::bit_ceil(needed) : needed);
    return;
  }
  Block larger(guess ? likely_capacity : size + std::max(room, std::min(2 * size, kRemappedBytes)));
  std::memcpy(larger.begin(), content.data(), size);
  *this = std::move(larger);
}

size_t Block::TotalBytes() { return total_bytes.load(std::memory_order_relaxed); }

void CountBufferBytes(ptrdiff_t bytes) { total_bytes += bytes; }

size_t Block::TrimPool() { return pool.Trim(); }

void Arena::Refill(size_t size) {
  block_ = Block(std::max(size, kArenaBytes));
  cursor_ = block_.begin();
  limit_ = block_.end();
}

}  // namespace keyway
