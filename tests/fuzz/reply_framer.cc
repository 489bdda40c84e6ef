// The framer finds the same end however a server's bytes are cut up. The decoder survives any
// bytes, and agrees with the framer on a reply that is written in the protocol.

#include "common/resp/reply_framer.h"

#include "common/base/error.h"
#include "common/resp/encode.h"
#include "common/resp/reply.h"
#include "tests/fuzz/pieces.h"

namespace keyway {
namespace {

std::string Encode(const Reply& reply) {
  if (reply.is_nil()) return resp::Nil(Protocol::kResp3);
  if (reply.kind == Reply::Kind::kInteger) return resp::Integer(reply.integer);
  if (reply.kind == Reply::Kind::kString) return resp::Bulk(reply.text);
  if (reply.is_error()) return resp::Bulk(reply.text).replace(0, 1, "!");
  const Protocol protocol = reply.kind == Reply::Kind::kPush ? Protocol::kResp3 : Protocol::kResp2;
  std::string wire = resp::PushHeader(protocol, reply.items.size());
  for (const Reply& item : reply.items) wire += Encode(item);
  return wire;
}

void CheckFraming(Pieces pieces, uint32_t count) {
  const size_t size = ReplyFramer().Measure(pieces.whole(), count);
  ReplyFramer framer;
  size_t found = ReplyFramer::kIncomplete;
  while (found == ReplyFramer::kIncomplete && pieces.Arrive()) {
    found = framer.Measure(pieces.unread(), count);
  }
  Require(found == size, "the cuts do not matter");
  if (size == ReplyFramer::kIncomplete || size == ReplyFramer::kMalformed) return;
  Require(size <= pieces.whole().size(), "a reply lies within the input");
  std::string_view replies = pieces.whole().substr(0, size);
  Require(ReplyFramer().Measure(replies.substr(0, size - 1), count) == ReplyFramer::kIncomplete,
          "a reply is not whole before its last byte");
  for (uint32_t i = 0; i < count; ++i) Require(!TakeReply(replies).empty(), "each reply is found");
  Require(replies.empty(), "a block is the sum of its replies");
}

void CheckDecoding(std::string_view input) {
  std::string wire;
  try {
    wire = Encode(Reply::Decode(input));
  } catch (const Error&) {
    return;
  }
  Require(ReplyFramer().Measure(wire + std::string(input)) == wire.size(),
          "a well-formed reply ends where it ends, whatever follows");
  Require(Encode(Reply::Decode(wire)) == wire, "a reply reads back");
}

}  // namespace
}  // namespace keyway

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const keyway::Pieces pieces(data, size);
  keyway::CheckFraming(pieces, 1 + (data[0] >> 4) % 3);
  keyway::CheckDecoding(pieces.whole());
  return 0;
}
