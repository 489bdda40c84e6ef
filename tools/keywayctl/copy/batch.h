#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/async/task.h"
#include "common/net/connection.h"

namespace keyway {

// The replies to a batch. They stay encoded, since most are only passed on to another server.
class Replies {
 public:
  explicit Replies(std::string wire) : wire_(std::move(wire)) {}

  // The view is good until this is moved or destroyed.
  std::string_view Next();
  Reply DecodeNext() { return Reply::Decode(Next()); }
  bool empty() const { return taken_ == wire_.size(); }
  // The text of the first error among those that are left, or "".
  std::string FirstError() const;

 private:
  std::string wire_;
  size_t taken_ = 0;
};

// What an encoded RESP2 reply holds. Anything but an integer counts as `otherwise`.
int64_t IntegerIn(std::string_view reply, int64_t otherwise);
std::string_view BulkIn(std::string_view reply);

// Arguments that are encoded already, such as the elements of an array reply.
struct Encoded {
  std::string_view bytes;
  size_t count = 0;
};
Encoded ElementsIn(std::string_view reply);

// Requests for one database. They go out in one piece behind their own SELECT, so tasks that work
// in different databases can share a RESP2 connection.
class Batch {
 public:
  explicit Batch(int database) { Add("SELECT", database); }

  // Takes strings and integers.
  template <typename... Arguments>
  void Add(const Arguments&... arguments) {
    AddEndingIn({}, arguments...);
  }
  template <typename... Arguments>
  void AddEndingIn(Encoded last, const Arguments&... arguments) {
    resp::AppendHeader(wire_, '*', static_cast<int64_t>(sizeof...(arguments) + last.count));
    (resp::AppendArguments(wire_, arguments), ...);
    wire_ += last.bytes;
    ++count_;
  }

  bool empty() const { return count_ == 1; }
  size_t bytes() const { return wire_.size(); }

  // Both send at once; the batch may then be dropped. Call throws ServerError for an error reply.
  Task<Replies> Try(Connection& server) const;
  Task<Replies> Call(Connection& server) const;

 private:
  std::string wire_;
  uint32_t count_ = 0;
};

// Keeps one batch in flight while the next is made, so that the server need not wait for it.
class Overlap {
 public:
  // Takes a batch that was just sent, and waits for the one before it.
  Task<> Add(Task<Replies> sent);
  Task<> Flush();

 private:
  std::optional<Task<Replies>> last_;
};

// Runs one command in a database. Throws ServerError.
template <typename... Arguments>
Task<Reply> CallIn(Connection& server, int database, Arguments... arguments) {
  Batch batch(database);
  batch.Add(arguments...);
  Replies replies = co_await batch.Call(server);
  co_return replies.DecodeNext();
}

}  // namespace keyway
