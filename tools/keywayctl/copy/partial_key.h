#pragma once

#include <cstdint>
#include <string>

#include "tools/keywayctl/copy/big_key.h"

namespace keyway {

// A big key while it is being built on the target.
class PartialKey {
 public:
  PartialKey(Ends& ends, const BigKey& key, const Pace& pace);

  // Deletes what has been built, or what was there before.
  Task<> Clear();
  // Reads from the source. Throws ServerError.
  Task<Replies> Read(const Batch& request) { return request.Call(ends_.source); }
  // Sends a piece to the target. Ends once the piece before it has been answered, so that both
  // servers work at once.
  Task<> Write(const Batch& piece);
  // Waits for the last piece.
  Task<> Flush() { return writes_.Flush(); }
  // How many elements to ask for next, now that `elements` took `bytes`.
  void Resize(size_t elements, size_t bytes);
  // Whether to go on. Once false it stays so.
  bool Wanted();

  // Puts it in the key's place, with the key's expiry.
  Task<> Commit();

  Batch NewBatch() const { return Batch(key_.database); }
  Ends& ends() const { return ends_; }
  const BigKey& key() const { return key_; }
  const Pace& pace() const { return pace_; }
  const std::string& name() const { return name_; }
  size_t elements_per_piece() const { return elements_per_piece_; }
  BigKeyResult& result() { return result_; }

 private:
  Task<> SetAge();

  Ends& ends_;
  const BigKey& key_;
  const Pace& pace_;
  std::string name_;
  size_t elements_per_piece_ = 1;
  Overlap writes_;
  bool aged_ = false;
  BigKeyResult result_;
};

}  // namespace keyway
