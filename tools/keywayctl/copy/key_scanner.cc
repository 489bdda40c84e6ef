#include "tools/keywayctl/copy/key_scanner.h"

#include <algorithm>

#include "common/resp/reply_framer.h"
#include "tools/keywayctl/base/state.h"
#include "tools/keywayctl/copy/ends.h"

namespace keyway {
namespace {

// Few enough that the keys are still in the server's processor cache when they are read next.
constexpr int kKeysPerPage = 700;

}  // namespace

KeyFilter InSlots(const SlotSet& slots, const Pins& pins) {
  return [slots, pins](std::string_view key, int database) {
    return slots[pins.SlotOf(key, database)] && !key.starts_with(kPartialKeyPrefix);
  };
}

Task<std::map<int, uint64_t>> CountKeys(Connection& server) {
  const Reply info = co_await server.Call("INFO", "keyspace");
  ShardState state;
  state.ReadInfo(info.text);
  co_return std::map<int, uint64_t>(state.keys.begin(), state.keys.end());
}

Task<std::optional<KeyBatch>> KeyScanner::Next() {
  if (!databases_) {
    databases_ = co_await CountKeys(server_);
    for (const auto& [database, count] : *databases_) total_ += count;
    Request("0");
  }
  if (databases_->empty()) co_return std::nullopt;

  Replies replies = co_await page_;
  std::string_view page = ElementsIn(replies.Next()).bytes;
  const std::string_view cursor = BulkIn(TakeReply(page));
  KeyBatch batch{.database = databases_->begin()->first};
  if (cursor == "0") databases_->erase(batch.database);
  Request(cursor);

  Encoded names = ElementsIn(page);
  listed_ += names.count;
  while (!names.bytes.empty()) {
    const std::string_view key = BulkIn(TakeReply(names.bytes));
    if (!filter_ || filter_(key, batch.database)) batch.keys.emplace_back(key);
  }
  co_return batch;
}

double KeyScanner::progress() const {
  if (databases_ && databases_->empty()) return 1;
  return std::min(1.0, static_cast<double>(listed_) / static_cast<double>(total_ + 1));
}

void KeyScanner::Request(std::string_view cursor) {
  if (!databases_ || databases_->empty()) return;
  Batch request(databases_->begin()->first);
  request.Add("SCAN", cursor, "COUNT", kKeysPerPage);
  page_ = request.Call(server_);
}

Batch UnlinkRequest(const KeyBatch& batch) {
  std::string names;
  const size_t count = resp::AppendArguments(names, batch.keys);
  Batch request(batch.database);
  if (count > 0) request.AddEndingIn({names, count}, "UNLINK");
  return request;
}

}  // namespace keyway
