#include "tools/keywayctl/copy/small_keys.h"

#include <fmt/format.h>

#include <span>

#include "common/base/text.h"
#include "common/resp/reply_framer.h"

namespace keyway {
namespace {

// A server dumps or restores this much memory in a few milliseconds. A key that takes more is big.
constexpr uint64_t kRoundBytes = 1 << 20;
// MEMORY USAGE looks at only a few elements, so a key may prove big only once it is dumped.
constexpr uint64_t kMaxPayloadBytes = 4 * kRoundBytes;

struct Key {
  std::string_view name;
  uint64_t known_digest = 0;
  uint64_t memory = 0;  // 0 if there is no such key
  int64_t age = kUnknownAge;
  std::string_view payload;  // likewise empty
  int64_t expiry = kNoExpiry;
  bool is_stream = false;
  bool needs_rebuilding = false;
};

// Whether a payload's first byte, its RDB type, shows it to be no stream and to have no fields
// that expire. From 21 on, Redis and Valkey number their types differently.
bool IsPlain(std::string_view payload) {
  constexpr uint8_t kFirstStream = 15;
  constexpr uint8_t kSecondStream = 19;
  constexpr uint8_t kLastShared = 20;
  const auto type = static_cast<uint8_t>(payload[0]);
  return type <= kLastShared && type != kFirstStream && type != kSecondStream;
}

// Returns the small keys. Their age is read here because DUMP resets it.
Task<std::vector<Key>> Measure(Ends& ends, const KeyBatch& batch, std::span<const uint64_t> digests,
                               std::vector<BigKey>& big) {
  Batch request(batch.database);
  for (const std::string& name : batch.keys) {
    request.Add("MEMORY", "USAGE", name);
    request.Add("OBJECT", ends.age, name);
  }
  Replies replies = co_await request.Try(ends.source);
  std::vector<Key> small;
  small.reserve(batch.keys.size());
  for (size_t i = 0; i < batch.keys.size(); ++i) {
    const std::string_view usage = replies.Next();
    if (IsError(usage)) throw ServerError(ends.source.address(), Reply::Decode(usage).text);
    const auto memory = static_cast<uint64_t>(IntegerIn(usage, 0));
    const int64_t age = IntegerIn(replies.Next(), kUnknownAge);
    if (memory > kRoundBytes) {
      big.push_back({batch.database, batch.keys[i], age});
    } else {
      small.push_back({batch.keys[i], digests.empty() ? 0 : digests[i], memory, age});
    }
  }
  co_return small;
}

// The keys' payloads point into `storage`.
Task<> Dump(Ends& ends, int database, std::span<Key> keys, Replies& storage) {
  Batch request(database);
  for (const Key& key : keys) {
    if (key.memory == 0) continue;
    request.Add("DUMP", key.name);
    request.Add("PEXPIRETIME", key.name);
  }
  if (request.empty()) co_return;
  storage = co_await request.Call(ends.source);
  for (Key& key : keys) {
    if (key.memory == 0) continue;
    key.payload = BulkIn(storage.Next());
    key.expiry = IntegerIn(storage.Next(), kNoKey);
    if (key.expiry == kNoKey) key.payload = {};
  }
}

Task<> Classify(Ends& ends, int database, std::span<Key> keys) {
  Batch request(database);
  std::vector<Key*> asked;
  for (Key& key : keys) {
    if (key.payload.empty() || IsPlain(key.payload)) continue;
    request.Add("TYPE", key.name);
    asked.push_back(&key);
  }
  if (asked.empty()) co_return;
  Replies replies = co_await request.Call(ends.source);
  for (Key* key : asked) {
    const std::string type = replies.DecodeNext().text;
    key->is_stream = type == "stream";
    // A payload holds its fields' expiry times by the source's clock.
    key->needs_rebuilding = type == "hash" && ends.clock_offset_ms != 0;
  }
}

// UNLINK comes first because REPLACE would make the target wait while it frees a big old value.
Task<uint64_t> Restore(Ends& ends, int database, std::vector<const Key*> keys) {
  if (keys.empty()) co_return 0;
  std::string names;
  for (const Key* key : keys) resp::AppendBulk(names, key->name);
  Batch request(database);
  request.AddEndingIn({names, keys.size()}, "UNLINK");
  std::erase_if(keys, [](const Key* key) { return key->payload.empty(); });
  for (const Key* key : keys) {
    AddRestore(request, ends, key->name, key->payload, key->expiry, key->age);
  }
  Replies replies = co_await request.Try(ends.target);
  const Reply unlinked = replies.DecodeNext();
  if (unlinked.is_error()) throw ServerError(ends.target.address(), unlinked.text);
  for (const Key* key : keys) {
    const std::string_view reply = replies.Next();
    if (!IsError(reply)) continue;
    throw Error(fmt::format("{} refused the key \"{}\": {}", ends.target.address().ToString(),
                            Printable(key->name), Reply::Decode(reply).text));
  }
  co_return request.bytes();
}

Task<uint64_t> CopyRound(Ends& ends, int database, std::span<Key> keys, SmallKeysResult& result) {
  Replies storage("");
  co_await Dump(ends, database, keys, storage);
  co_await Classify(ends, database, keys);
  std::vector<const Key*> changed;
  for (const Key& key : keys) {
    if (key.payload.size() > kMaxPayloadBytes && !key.needs_rebuilding) {
      result.big.push_back({database, std::string(key.name), key.age});
      continue;
    }
    if (key.is_stream) {
      const uint64_t digest = std::hash<std::string_view>()(key.payload);
      result.streams.push_back({std::string(key.name), key.payload.size(), digest});
      if (digest == key.known_digest) continue;
    }
    if (!key.needs_rebuilding) changed.push_back(&key);
  }
  uint64_t bytes = co_await Restore(ends, database, std::move(changed));
  for (const Key& key : keys) {
    if (!key.needs_rebuilding) continue;
    const BigKey hash{database, std::string(key.name), key.age};
    const Pace unpaced;
    const BigKeyResult rebuilt = co_await CopyInPieces(ends, hash, "hash", unpaced);
    bytes += rebuilt.bytes;
  }
  co_return bytes;
}

}  // namespace

Task<SmallKeysResult> CopySmallKeys(Ends& ends, KeyBatch batch, std::vector<uint64_t> digests,
                                    Pace pace) {
  SmallKeysResult result;
  if (batch.keys.empty()) co_return result;
  co_await ends.RequireDatabase(batch.database);
  std::vector<Key> keys = co_await Measure(ends, batch, digests, result.big);
  for (std::span<Key> left = keys; !left.empty();) {
    size_t count = 0;
    for (uint64_t memory = 0; count < left.size() && memory < pace.Limit(kRoundBytes); ++count) {
      memory += left[count].memory;
    }
    const uint64_t bytes = co_await CopyRound(ends, batch.database, left.first(count), result);
    result.bytes += bytes;
    left = left.subspan(count);
    co_await pace.Spend(bytes);
  }
  co_return result;
}

}  // namespace keyway
