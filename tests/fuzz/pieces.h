#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace keyway {

// Fuzzer input that arrives a few bytes at a time. Its first byte chooses how many.
class Pieces {
 public:
  Pieces(const uint8_t* data, size_t size)
      : whole_(reinterpret_cast<const char*>(data) + 1, size - 1), step_(1 + data[0] % 16) {}

  std::string_view whole() const { return whole_; }
  // What has arrived and is not consumed. Each time it lies in a new allocation of just its size,
  // so that reading past it, or through an old pointer, is caught.
  std::string_view unread() const { return {unread_.data(), unread_.size()}; }

  // Returns false if there is no more.
  bool Arrive() {
    if (arrived_ == whole_.size()) return false;
    arrived_ = std::min(arrived_ + step_, whole_.size());
    Consume(0);
    return true;
  }
  void Consume(size_t bytes) {
    consumed_ += bytes;
    unread_ = std::vector<char>(whole_.begin() + consumed_, whole_.begin() + arrived_);
  }

 private:
  std::string_view whole_;
  size_t step_;
  size_t arrived_ = 0;
  size_t consumed_ = 0;
  std::vector<char> unread_;
};

}  // namespace keyway
