#include "tools/keywayctl/copy/big_key.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>

#include "common/base/text.h"
#include "common/resp/reply_framer.h"
#include "common/topology/server_info.h"
#include "tools/keywayctl/copy/big_stream.h"
#include "tools/keywayctl/copy/copier.h"
#include "tools/keywayctl/copy/partial_key.h"

namespace keyway {
namespace {

constexpr uint64_t kStringPieceBytes = 512 << 10;
// A command reaches replicas and the AOF all at once. A larger one could overflow a replica's
// output buffer, or stall the server while it is written to disk.
constexpr uint64_t kMaxPropagatedBytes = 8 << 20;
// How long a server may take over a value that goes in one piece.
constexpr Milliseconds kOnePieceTimeout{120'000};

constexpr std::array<std::string_view, 6> kBuiltInTypes = {"string", "hash", "set",
                                                           "zset",   "list", "stream"};

// Zeros stand in for what the source no longer has: the target was promised this many bytes.
Task<std::string> ReadString(PartialKey& copy, uint64_t offset, uint64_t end) {
  const uint64_t size = std::min(copy.pace().Limit(kStringPieceBytes), end - offset);
  std::string piece;
  if (copy.Wanted()) {
    Batch request = copy.NewBatch();
    request.Add("GETRANGE", copy.key().name, offset, offset + size - 1);
    Replies replies = co_await request.Try(copy.ends().source);
    const std::string_view reply = replies.Next();
    if (IsError(reply) && !reply.starts_with("-WRONGTYPE")) {
      throw Error(copy.ends().source.address().ToString() + ": " + Reply::Decode(reply).text);
    }
    piece = BulkIn(reply);
  }
  piece.resize(size);
  co_return piece;
}

// One SET, sent bit by bit. The server reads a large argument straight into the value's memory,
// whereas APPEND now and then moves all of it, and SETRANGE first fills it with zeros.
Task<> UploadString(PartialKey& copy, uint64_t size) {
  Ends& ends = copy.ends();
  std::string head = resp::ArrayHeader(3) + resp::Bulk("SET") + resp::Bulk(copy.name());
  resp::AppendHeader(head, '$', static_cast<int64_t>(size));
  ends.uploading = true;
  co_await ends.target.SendPart(head);
  for (uint64_t offset = 0; offset < size;) {
    const std::string piece = co_await ReadString(copy, offset, size);
    offset += piece.size();
    co_await ends.target.SendPart(piece);
    co_await copy.pace().Spend(piece.size());
  }
  Future<Reply> stored = ends.target.Send("\r\n", true);
  ends.uploading = false;
  copy.result().bytes += size;
  co_await stored;
}

Task<> CopyString(PartialKey& copy) {
  const BigKey& key = copy.key();
  const Reply length = co_await CallIn(copy.ends().source, key.database, "STRLEN", key.name);
  const auto size = static_cast<uint64_t>(length.integer);
  Batch start = copy.NewBatch();  // selects the database, and carries the age
  start.Add("SET", copy.name(), "");
  co_await copy.Write(start);
  co_await copy.Flush();
  const Ends& ends = copy.ends();
  uint64_t offset = std::min(size, ends.max_argument_bytes);
  if (ends.replicas > 0 || ends.appends_to_file) offset = std::min(offset, kMaxPropagatedBytes);
  co_await UploadString(copy, offset);
  while (offset < size && copy.Wanted()) {
    const std::string bytes = co_await ReadString(copy, offset, size);
    offset += bytes.size();
    Batch piece = copy.NewBatch();
    piece.Add("APPEND", copy.name(), bytes);
    co_await copy.Write(piece);
  }
}

// Adds what gives these fields of a hash their expiry. Returns whether the source knows of such.
Task<bool> AddFieldExpiry(PartialKey& copy, Encoded pairs, Batch& piece) {
  std::string fields;
  while (!pairs.bytes.empty()) {
    fields += TakeReply(pairs.bytes);
    TakeReply(pairs.bytes);
  }
  const size_t count = pairs.count / 2;
  Batch request = copy.NewBatch();
  request.AddEndingIn({fields, count}, "HPEXPIRETIME", copy.key().name, "FIELDS", count);
  Replies replies = co_await request.Try(copy.ends().source);
  const Reply times = replies.DecodeNext();
  if (times.text.starts_with("ERR unknown command")) co_return false;
  if (times.is_error()) throw ServerError(copy.ends().source.address(), times.text);

  std::string_view rest = fields;
  for (const Reply& time : times.items) {
    const std::string_view field = BulkIn(TakeReply(rest));
    if (time.integer == kNoExpiry) continue;
    copy.result().has_expiring_fields = true;
    if (time.integer == kNoKey) {
      piece.Add("HDEL", copy.name(), field);
    } else {
      piece.Add("HPEXPIREAT", copy.name(), copy.ends().OnTarget(time.integer), "FIELDS", 1, field);
    }
  }
  co_return true;
}

Task<> CopyHashOrSet(PartialKey& copy, bool is_hash) {
  bool fields_may_expire = is_hash;
  std::string cursor = "0";
  do {
    Batch request = copy.NewBatch();
    request.Add(is_hash ? "HSCAN" : "SSCAN", copy.key().name, cursor, "COUNT",
                copy.elements_per_piece());
    Replies replies = co_await copy.Read(request);
    std::string_view page = ElementsIn(replies.Next()).bytes;
    cursor = BulkIn(TakeReply(page));
    const Encoded elements = ElementsIn(page);
    copy.Resize(elements.count / (is_hash ? 2 : 1), elements.bytes.size());
    if (elements.count == 0) continue;
    Batch piece = copy.NewBatch();
    piece.AddEndingIn(elements, is_hash ? "HSET" : "SADD", copy.name());
    if (fields_may_expire) fields_may_expire = co_await AddFieldExpiry(copy, elements, piece);
    co_await copy.Write(piece);
  } while (cursor != "0" && copy.Wanted());
}

std::string ScoresFirst(std::string_view members_and_scores) {
  std::string swapped;
  while (!members_and_scores.empty()) {
    const std::string_view member = TakeReply(members_and_scores);
    swapped.append(TakeReply(members_and_scores)).append(member);
  }
  return swapped;
}

Task<> CopyListOrSortedSet(PartialKey& copy, bool is_list) {
  for (size_t first = 0; copy.Wanted();) {
    const size_t last = first + copy.elements_per_piece() - 1;
    Batch request = copy.NewBatch();
    if (is_list) {
      request.Add("LRANGE", copy.key().name, first, last);
    } else {
      request.Add("ZRANGE", copy.key().name, first, last, "WITHSCORES");
    }
    Replies replies = co_await copy.Read(request);
    const Encoded elements = ElementsIn(replies.Next());
    if (elements.count == 0) break;
    Batch piece = copy.NewBatch();
    if (is_list) {
      piece.AddEndingIn(elements, "RPUSH", copy.name());
    } else {
      piece.AddEndingIn({ScoresFirst(elements.bytes), elements.count}, "ZADD", copy.name());
    }
    copy.Resize(last + 1 - first, elements.bytes.size());
    first = last + 1;
    co_await copy.Write(piece);
  }
}

Task<> Build(PartialKey& copy, std::string_view type) {
  if (type == "string") return CopyString(copy);
  if (type == "stream") return CopyStream(copy);
  if (type == "hash" || type == "set") return CopyHashOrSet(copy, type == "hash");
  return CopyListOrSortedSet(copy, type == "list");
}

Task<int64_t> CountEvictions(Connection& server) {
  const Reply stats = co_await server.Call("INFO", "stats");
  co_return InfoNumber(stats.text, "evicted_keys");
}

Task<> BuildAndCommit(PartialKey& copy, std::string_view type) {
  Connection& target = copy.ends().target;
  const int64_t evictions_before = co_await CountEvictions(target);
  co_await copy.Clear();
  co_await Build(copy, type);
  co_await copy.Flush();
  const int64_t evictions = co_await CountEvictions(target);
  if (evictions != evictions_before) {  // perhaps the first pieces
    throw CopyVoided(target.address().ToString() + " evicted keys during the copy");
  }
  if (copy.result().given_up || !copy.result().in_pieces) {
    co_await copy.Clear();
  } else {
    co_await copy.Commit();
  }
}

Task<uint64_t> CopyInOnePiece(Ends& ends, const BigKey& key, const Pace& pace) {
  ends.source.set_timeout(kOnePieceTimeout);
  ends.target.set_timeout(kOnePieceTimeout);
  Batch request(key.database);
  request.Add("DUMP", key.name);
  request.Add("PEXPIRETIME", key.name);
  Replies replies = co_await request.Call(ends.source);
  const std::string_view payload = BulkIn(replies.Next());
  const int64_t expiry = IntegerIn(replies.Next(), kNoKey);
  if (payload.size() > ends.max_argument_bytes) {
    throw Error(fmt::format(
        "the key \"{}\" can only be sent in one piece of {} bytes; raise proto-max-bulk-len and "
        "client-query-buffer-limit on {}",
        Printable(key.name), payload.size(), ends.target.address().ToString()));
  }
  Batch write(key.database);
  write.Add("UNLINK", key.name);
  if (!payload.empty() && expiry != kNoKey) {
    AddRestore(write, ends, key.name, payload, expiry, key.age);
  }
  co_await write.Call(ends.target);
  co_await pace.Spend(write.bytes());
  co_return write.bytes();
}

}  // namespace

Task<BigKeyResult> CopyInPieces(Ends& ends, BigKey key, std::string type, Pace pace) {
  PartialKey copy(ends, key, pace);
  std::exception_ptr failure;
  try {
    co_await BuildAndCommit(copy, type);
    co_return copy.result();
  } catch (const Error&) {
    if (ends.uploading) throw;
    failure = std::current_exception();
  }
  co_await copy.Clear();
  std::rethrow_exception(failure);
}

Task<BigKeyResult> CopyBigKey(Ends& ends, BigKey key, Pace pace) {
  const Reply type = co_await CallIn(ends.source, key.database, "TYPE", key.name);
  BigKeyResult result{.in_pieces = false};
  if (std::ranges::find(kBuiltInTypes, type.text) != kBuiltInTypes.end()) {
    result = co_await CopyInPieces(ends, key, type.text, pace);
  }
  if (!result.in_pieces && !result.given_up) {
    result.bytes = co_await CopyInOnePiece(ends, key, pace);
  }
  result.is_stream = type.text == "stream";
  co_return result;
}

void AddRestore(Batch& batch, const Ends& ends, std::string_view name, std::string_view payload,
                int64_t expiry, int64_t age) {
  const int64_t time = expiry == kNoExpiry ? 0 : ends.OnTarget(expiry);
  if (age == kUnknownAge) {
    batch.Add("RESTORE", name, time, payload, "REPLACE", "ABSTTL");
  } else {
    batch.Add("RESTORE", name, time, payload, "REPLACE", "ABSTTL", ends.age, age);
  }
}

}  // namespace keyway
