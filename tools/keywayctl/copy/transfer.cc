#include "tools/keywayctl/copy/transfer.h"

#include "tools/keywayctl/copy/small_keys.h"

namespace keyway {

Task<uint64_t> TransferKeys(Connection& source, Connection& target, KeyBatch batch) {
  Ends ends{source, target};
  co_await ends.Survey();
  const Pace unpaced;
  const Hints no_hints;
  const SmallKeysResult small = co_await CopySmallKeys(ends, std::move(batch), no_hints, unpaced);
  uint64_t bytes = small.bytes;
  for (const BigKey& key : small.big) {
    const BigKeyResult big = co_await CopyBigKey(ends, key, unpaced);
    bytes += big.bytes;
  }
  co_return bytes;
}

}  // namespace keyway
