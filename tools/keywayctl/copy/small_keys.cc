#include "tools/keywayctl/copy/small_keys.h"

#include <fmt/format.h>

#include <span>

#include "common/base/text.h"
#include "common/resp/reply_framer.h"
#include "tools/keywayctl/copy/payload.h"

namespace keyway {
namespace {

// A server dumps or restores this much memory in a few milliseconds. A key that takes more is big.
constexpr uint64_t kRoundBytes = 1 << 20;
// MEMORY USAGE looks at only a few elements, so a key may prove big only once it is dumped.
constexpr uint64_t kMaxPayloadBytes = 4 * kRoundBytes;

struct Key {
  std::string_view name;
  uint64_t known_digest = 0;
  uint64_t memory = 0;
  int64_t age = kUnknownAge;
  bool exists = false;
  std::string_view payload;  // empty if there is no such key
  int64_t expiry = kNoExpiry;
  bool is_stream = false;
  bool needs_rebuilding = false;
};

// Returns the small keys. Their age is read here because reading a value resets it.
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
      small.push_back({batch.keys[i], digests.empty() ? 0 : digests[i], memory, age, memory > 0});
    }
  }
  co_return small;
}

// One MGET costs the source much less than a DUMP of each string. The keys' payloads point into
// `storage`.
Task<> ReadStrings(Ends& ends, int database, std::span<Key> keys, bool none_expire,
                   std::string& storage) {
  std::vector<Key*> asked;
  std::string names;
  for (Key& key : keys) {
    if (!key.exists || key.known_digest != 0) continue;
    resp::AppendBulk(names, key.name);
    asked.push_back(&key);
  }
  Batch request(database);
  if (!asked.empty()) request.AddEndingIn({names, asked.size()}, "MGET");
  for (const Key& key : keys) {
    if (key.exists && !none_expire) request.Add("PEXPIRETIME", key.name);
  }
  if (request.empty()) co_return;
  Replies replies = co_await request.Call(ends.source);

  std::string_view values = asked.empty() ? "" : ElementsIn(replies.Next()).bytes;
  std::vector<size_t> offsets{0};
  while (!values.empty()) {
    const std::string_view value = TakeReply(values);
    if (!IsNil(value)) AppendStringPayload(storage, BulkIn(value));
    offsets.push_back(storage.size());
  }
  for (size_t i = 0; i < asked.size(); ++i) {
    asked[i]->payload =
        std::string_view(storage).substr(offsets[i], offsets.at(i + 1) - offsets[i]);
  }
  for (Key& key : keys) {
    if (key.exists && !none_expire) key.expiry = IntegerIn(replies.Next(), kNoKey);
    if (key.expiry != kNoKey) continue;
    key.exists = false;
    key.payload = {};
  }
}

// Likewise, for the keys that are no strings.
Task<> DumpOthers(Ends& ends, int database, std::span<Key> keys, Replies& storage) {
  Batch request(database);
  for (const Key& key : keys) {
    if (key.exists && key.payload.empty()) request.Add("DUMP", key.name);
  }
  if (request.empty()) co_return;
  storage = co_await request.Call(ends.source);
  for (Key& key : keys) {
    if (key.exists && key.payload.empty()) key.payload = BulkIn(storage.Next());
  }
}

Task<> Classify(Ends& ends, int database, std::span<Key> keys) {
  Batch request(database);
  std::vector<Key*> asked;
  for (Key& key : keys) {
    if (key.payload.empty() || IsPlainPayload(key.payload)) continue;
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

Task<uint64_t> CopyRound(Ends& ends, int database, std::span<Key> keys, bool none_expire,
                         SmallKeysResult& result) {
  std::string strings;
  Replies dumps("");
  co_await ReadStrings(ends, database, keys, none_expire, strings);
  co_await DumpOthers(ends, database, keys, dumps);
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

Task<SmallKeysResult> CopySmallKeys(Ends& ends, KeyBatch batch, Hints hints, Pace pace) {
  SmallKeysResult result;
  if (batch.keys.empty()) co_return result;
  co_await ends.RequireDatabase(batch.database);
  std::vector<Key> keys = co_await Measure(ends, batch, hints.digests, result.big);
  for (std::span<Key> left = keys; !left.empty();) {
    size_t count = 0;
    for (uint64_t memory = 0; count < left.size() && memory < pace.Limit(kRoundBytes); ++count) {
      memory += left[count].memory;
    }
    const uint64_t bytes =
        co_await CopyRound(ends, batch.database, left.first(count), hints.none_expire, result);
    result.bytes += bytes;
    left = left.subspan(count);
    co_await pace.Spend(bytes);
  }
  co_return result;
}

}  // namespace keyway
