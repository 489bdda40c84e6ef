#include "tools/keywayctl/copy/batch.h"

#include <algorithm>

#include "common/resp/reply_framer.h"

namespace keyway {

std::string_view Replies::Next() {
  std::string_view rest = std::string_view(wire_).substr(taken_);
  const std::string_view reply = TakeReply(rest);
  taken_ += reply.size();
  return reply;
}

std::string Replies::FirstError() const {
  for (std::string_view rest = std::string_view(wire_).substr(taken_); !rest.empty();) {
    const std::string_view reply = TakeReply(rest);
    if (IsError(reply)) return Reply::Decode(reply).text;
  }
  return "";
}

int64_t IntegerIn(std::string_view reply, int64_t otherwise) {
  return reply[0] == ':' ? TakeHeader(reply) : otherwise;
}

std::string_view BulkIn(std::string_view reply) {
  if (reply[0] != '$') return {};
  const int64_t size = TakeHeader(reply);
  return reply.substr(0, std::max<int64_t>(size, 0));
}

Encoded ElementsIn(std::string_view reply) {
  if (reply[0] != '*') throw Error("the server's reply has an unexpected shape");
  const int64_t count = TakeHeader(reply);
  return {reply, static_cast<size_t>(std::max<int64_t>(count, 0))};
}

Task<Replies> Batch::Try(Connection& server) const {
  Reply answer = co_await server.SendBatch(wire_, count_);
  Replies replies(std::move(answer.text));
  const Reply selected = replies.DecodeNext();
  if (selected.is_error()) throw ServerError(server.address(), selected.text);
  co_return replies;
}

Task<Replies> Batch::Call(Connection& server) const {
  Replies replies = co_await Try(server);
  const std::string error = replies.FirstError();
  if (!error.empty()) throw ServerError(server.address(), error);
  co_return replies;
}

Task<> Overlap::Add(Task<Replies> sent) {
  co_await Flush();
  last_ = std::move(sent);
}

Task<> Overlap::Flush() {
  if (!last_) co_return;
  Task<Replies> last = std::move(*last_);
  last_.reset();
  co_await last;
}

}  // namespace keyway
