#include "tools/keywayctl/copy/key_scanner.h"

#include "common/resp/reply_framer.h"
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

Task<std::optional<KeyBatch>> KeyScanner::Next() {
  if (!databases_) {
    databases_ = co_await CountKeys(server_);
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
  while (!names.bytes.empty()) {
    const std::string_view key = BulkIn(TakeReply(names.bytes));
    if (!filter_ || filter_(key, batch.database)) batch.keys.emplace_back(key);
  }
  co_return batch;
}

void KeyScanner::Request(std::string_view cursor) {
  if (databases_->empty()) return;
  Batch request(databases_->begin()->first);
  request.Add("SCAN", cursor, "COUNT", kKeysPerPage);
  page_ = request.Call(server_);
}

Task<std::optional<KeyBatch>> FindKeys(Connection& server, KeyFilter filter,
                                       const StopRequest& stop) {
  KeyScanner scanner(server, std::move(filter));
  while (true) {
    stop.ThrowIfRequested();
    std::optional<KeyBatch> batch = co_await scanner.Next();
    if (!batch || !batch->keys.empty()) co_return batch;
  }
}

Batch UnlinkRequest(const KeyBatch& batch) {
  std::string names;
  const size_t count = resp::AppendArguments(names, batch.keys);
  Batch request(batch.database);
  if (count > 0) request.AddEndingIn({names, count}, "UNLINK");
  return request;
}

}  // namespace keyway
