#include "tools/keywayctl/copy/partial_key.h"

#include <algorithm>

#include "common/base/text.h"

namespace keyway {
namespace {

// A piece takes a server a millisecond or two.
constexpr size_t kPieceBytes = 256 << 10;
constexpr size_t kMaxElementsPerPiece = 2000;
constexpr size_t kPieceGrowth = 8;
constexpr size_t kNameRandomBytes = 4;

}  // namespace

PartialKey::PartialKey(Ends& ends, const BigKey& key, const Pace& pace)
    : ends_(ends),
      key_(key),
      pace_(pace),
      name_(ends.hidden ? key.name : std::string(kPartialKeyPrefix) + RandomHex(kNameRandomBytes)) {
}

Task<> PartialKey::Write(const Batch& piece) {
  if (piece.empty()) co_return;
  co_await writes_.Add(piece.Call(ends_.target));
  if (!std::exchange(aged_, true)) co_await SetAge();
  result_.bytes += piece.bytes();
  co_await pace_.Spend(piece.bytes());
}

// Only RESTORE sets an age, so the first piece goes through it. Redis 7.0 keeps an access count
// through the writes that follow, but not an idle time.
Task<> PartialKey::SetAge() {
  if (key_.age == kUnknownAge) co_return;
  const Reply payload = co_await CallIn(ends_.target, key_.database, "DUMP", name_);
  if (payload.is_nil()) co_return;
  Batch request = NewBatch();
  AddRestore(request, ends_, name_, payload.text, kNoExpiry, key_.age);
  co_await request.Call(ends_.target);
}

void PartialKey::Resize(size_t elements, size_t bytes) {
  const size_t fitting = pace_.Limit(kPieceBytes) * std::max<size_t>(elements, 1) / (bytes + 1);
  const size_t most = std::min(kMaxElementsPerPiece, elements_per_piece_ * kPieceGrowth);
  elements_per_piece_ = std::clamp<size_t>(fitting, 1, most);
}

bool PartialKey::Wanted() {
  if (!result_.given_up && pace_.give_up) result_.given_up = pace_.give_up();
  return !result_.given_up;
}

Task<> PartialKey::Commit() {
  co_await Flush();
  const Reply expiry = co_await CallIn(ends_.source, key_.database, "PEXPIRETIME", key_.name);
  Batch request = NewBatch();
  const bool renames = name_ != key_.name;
  if (renames) request.Add("UNLINK", key_.name);
  if (expiry.integer == kNoKey) {
    request.Add("UNLINK", name_);
  } else if (expiry.integer != kNoExpiry) {
    request.Add("PEXPIREAT", name_, ends_.OnTarget(expiry.integer));
  }
  if (renames) request.Add("RENAME", name_, key_.name);
  const Replies replies = co_await request.Try(ends_.target);
  const std::string error = replies.FirstError();
  const bool has_expired = error == "ERR no such key";
  if (!error.empty() && !has_expired) throw ServerError(ends_.target.address(), error);
}

Task<> PartialKey::Clear() { co_await CallIn(ends_.target, key_.database, "UNLINK", name_); }

}  // namespace keyway
