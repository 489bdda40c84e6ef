#pragma once

#include <cstdint>
#include <memory>
#include <utility>

namespace keyway {

// A first-in, first-out queue whose items keep the position that they were pushed at. Unlike
// std::deque it allocates nothing until it is used, nor while it stays within its capacity.
// Pushing may move the items. Popping does not destroy one: move out of it what must be released.
template <typename T>
class Ring {
 public:
  bool empty() const { return head_ == tail_; }
  uint32_t size() const { return tail_ - head_; }
  uint32_t capacity() const { return capacity_; }
  uint32_t head() const { return head_; }  // the position of the oldest item
  uint32_t tail() const { return tail_; }  // the position of the next push

  T& operator[](uint32_t position) { return items_[position & (capacity_ - 1)]; }
  T& front() { return (*this)[head_]; }
  T& back() { return (*this)[tail_ - 1]; }

  // Returns the new last item, with whatever an earlier item left in it.
  T& Push() {
    if (size() == capacity_) Grow();
    return (*this)[tail_++];
  }
  void Pop() { ++head_; }

  // Gives the memory back, if the queue is empty.
  void Shrink() {
    if (!empty()) return;
    items_.reset();
    capacity_ = 0;
  }

 private:
  using Items = T[];  // NOLINT(modernize-avoid-c-arrays): the size is known only at run time

  void Grow() {
    const uint32_t capacity = capacity_ == 0 ? 2 : capacity_ * 2;
    auto items = std::make_unique<Items>(capacity);
    for (uint32_t i = head_; i != tail_; ++i) items[i & (capacity - 1)] = std::move((*this)[i]);
    items_ = std::move(items);
    capacity_ = capacity;
  }

  std::unique_ptr<Items> items_;
  uint32_t capacity_ = 0;
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
};

}  // namespace keyway
