#include "common/net/outbox.h"

#include <algorithm>

namespace keyway {
namespace {

// The first block is small, since most writes are; a long batch goes on in larger ones.
constexpr size_t kFirstBlockBytes = 2 << 10;
constexpr size_t kLaterBlockBytes = 32 << 10;
constexpr uint32_t kKeptSlices = 8;

}  // namespace

void Outbox::Consume(size_t bytes) {
  while (bytes > 0 && !sealed_.empty()) {
    Slice& first = sealed_.front();
    const size_t part = std::min(bytes, first.bytes.size());
    first.bytes.remove_prefix(part);
    sealed_bytes_ -= part;
    bytes -= part;
    if (!first.bytes.empty()) return;
    first.block = {};
    sealed_.Pop();
  }
  start_ += bytes;
  if (!empty()) return;
  open_ = {};
  start_ = cursor_ = limit_ = nullptr;
  if (sealed_.capacity() > kKeptSlices) sealed_.Shrink();
}

void Outbox::Share(const Frame& frame) {
  Seal();
  sealed_.Push() = {*frame.block, frame.bytes};
  sealed_bytes_ += frame.bytes.size();
}

void Outbox::Refill(size_t size) {
  Seal();
  open_ = Block(std::max(size, open_ ? kLaterBlockBytes : kFirstBlockBytes));
  start_ = cursor_ = open_.begin();
  limit_ = open_.end();
}

void Outbox::Seal() {
  if (cursor_ == start_) return;
  sealed_.Push() = {open_, {start_, cursor_}};
  sealed_bytes_ += cursor_ - start_;
  start_ = cursor_;
}

}  // namespace keyway
