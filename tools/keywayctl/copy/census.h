#pragma once

#include <vector>

#include "tools/keywayctl/copy/batch.h"
#include "tools/keywayctl/copy/key_scanner.h"

namespace keyway {

// Every name that a move has found or seen written, kept as the requests that delete those keys.
// While it is complete, the clean-up needs no scan of the source, which would add a third to the
// move.
class Census {
 public:
  void Add(const KeyBatch& batch) {
    if (!complete_ || batch.keys.empty()) return;
    bytes_ += sizeof(Batch) + unlinks_.emplace_back(UnlinkRequest(batch)).bytes();
    if (bytes_ <= kMaxBytes) return;
    complete_ = false;
    unlinks_.clear();
  }

  bool complete() const { return complete_; }
  const std::vector<Batch>& unlinks() const { return unlinks_; }

 private:
  static constexpr size_t kMaxBytes = 64 << 20;

  std::vector<Batch> unlinks_;
  size_t bytes_ = 0;
  bool complete_ = true;
};

}  // namespace keyway
