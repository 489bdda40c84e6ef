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
constexpr size_t kLargestPooledBytes = 32 << 20;
constexpr size_t kMaxPoolBytes = 256 << 20;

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
  if (capacity() >= kLargestPooledBytes && unique() && content.data() == begin()) {
    // The allocator remaps a block this large instead of copying it, so small steps will do.
    header_ = BlockPool::Resize(header_, std::max(capacity(), size + size / 8 + room));
    return;
  }
  // Only memory that is already there is taken ahead of the bytes that will fill it.
  const bool guess = likely_capacity >= size + room && pool.HasSpare(likely_capacity);
  Block larger(guess ? likely_capacity
                     : std::max(size + room, std::min(3 * size, kLargestPooledBytes)));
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
