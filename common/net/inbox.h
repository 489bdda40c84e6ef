#pragma once

#include <span>

#include "common/net/buffer.h"

namespace keyway {

// The bytes that a stream has read and its owner has not yet consumed, in one piece.
//
// Most reads are consumed whole, so they land in a block that the thread's streams take turns at.
// Only what is left over costs a stream memory of its own.
class Inbox {
 public:
  // Room for a read. Call Commit and then Consume before any other inbox reserves.
  std::span<char> Reserve();
  void Commit(size_t bytes) { unread_ = {unread_.data(), unread_.size() + bytes}; }
  void Consume(size_t bytes);

  Frame frame() const { return {unread_, &block_}; }
  size_t size() const { return unread_.size(); }

 private:
  Block block_;
  std::string_view unread_;
  bool borrowed_ = false;  // whether block_ is the thread's
};

}  // namespace keyway
