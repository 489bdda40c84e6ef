#include "common/net/inbox.h"

#include <bit>

namespace keyway {
namespace {

constexpr size_t kCommonBlockBytes = 512 << 10;
constexpr size_t kMinReadBytes = 96 << 10;
// A leftover this large is not copied back and forth: the stream keeps the block it is in.
constexpr size_t kKeepBytes = 48 << 10;

// The block that this thread's streams read into, and where its free part starts.
struct Common {
  // Taking a block first makes sure that the thread's pool outlives this.
  Common() : block(kCommonBlockBytes), free(block.begin()) {}

  Block block;
  char* free;
};
thread_local Common common;
thread_local size_t last_large_capacity = 0;  // large messages tend to be alike

}  // namespace

std::span<char> Inbox::Reserve() {
  const size_t size = unread_.size();
  if (size >= kKeepBytes) {
    if (static_cast<size_t>(block_.end() - unread_.end()) < kKeepBytes) {
      block_.Grow(unread_, kCommonBlockBytes / 2, last_large_capacity);
      unread_ = {block_.begin(), size};
    }
    return {const_cast<char*>(unread_.end()), block_.end()};
  }
  Common& shared = common;
  if (shared.block.unique()) shared.free = shared.block.begin();
  if (static_cast<size_t>(shared.block.end() - shared.free) < size + kMinReadBytes) shared = {};
  if (size > 0) std::memcpy(shared.free, unread_.data(), size);
  block_ = shared.block;
  unread_ = {shared.free, size};
  borrowed_ = true;
  return {shared.free + size, block_.end()};
}

void Inbox::Consume(size_t bytes) {
  unread_.remove_prefix(bytes);
  if (bytes >= kCommonBlockBytes / 2) last_large_capacity = std::bit_ceil(bytes + kKeepBytes);
  const bool borrowed = std::exchange(borrowed_, false);
  if (borrowed) common.free = const_cast<char*>(unread_.end());
  if (unread_.empty()) {
    block_ = {};
  } else if (unread_.size() >= kKeepBytes) {
    if (borrowed) common = {};
  } else if (borrowed || block_.capacity() > 2 * kKeepBytes) {
    Block own(unread_.size());
    std::memcpy(own.begin(), unread_.data(), unread_.size());
    unread_ = {own.begin(), unread_.size()};
    block_ = std::move(own);
  }
}

}  // namespace keyway
