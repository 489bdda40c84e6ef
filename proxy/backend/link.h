#pragma once

#include <string>

#include "common/async/future.h"
#include "common/base/ring.h"
#include "common/net/stream.h"
#include "common/resp/reply_framer.h"
#include "common/topology/link_name.h"
#include "proxy/backend/profile.h"
#include "proxy/backend/seal.h"
#include "proxy/backend/ticket.h"
#include "proxy/base/context.h"

namespace keyway {

// A worker's connection to one server. It carries commands only once it has named itself and the
// follower has admitted it, and it never sends a request twice.
class Link final : private Stream::Observer, private Chore {
 public:
  class Owner {
   public:
    // The link has become ready, failed, or has room again.
    virtual void OnChange(Link& link) = 0;
    // Offers a reply that is or may hold an error, or was in flight behind one that it took.
    // Returns whether it took the ticket over.
    virtual bool Divert(Link& /*link*/, Ticket& /*ticket*/, std::string_view /*reply*/) {
      return false;
    }
    // Offers a RESP3 push. Returns false if it is the reply to the oldest request.
    virtual bool OnPush(Link& /*link*/, Frame /*push*/) { return true; }

   protected:
    ~Owner() = default;
  };

  enum class State { kClosed, kOpening, kReady };
  enum class Use { kShared, kPrivate };

  Link(Context& context, Owner& owner, Profile profile, const Shard& shard, Address address,
       Use use);
  ~Link();

  // Starts connecting, unless the link is open, is retired, or failed a moment ago.
  void Open();
  // Ends once the link is no longer opening.
  Future<> Opened() { return opened_.Next(); }
  // Answers all that is in flight with an error. Open may follow.
  void Close(std::string_view cause);
  // For a blocked link whose client has left or half-closed. The server gets the same news, so
  // it answers if it can without blocking, and otherwise hangs up.
  void Abandon();
  // Takes no more requests, and closes once those in flight are answered.
  void Retire();

  // The link must be ready.
  [[gnu::always_inline]] void Send(const Frame& request, const Envelope& envelope) {
    Ticket& ticket = tickets_.Push();
    ticket.envelope = envelope;
    ticket.sent_at = context_.micros;
    pacer_.OnRequest(request.bytes.size());
    ticket.request = stream_.outbox().AppendAndKeep(request);
    unanswered_bytes_ += request.bytes.size();
    if (unanswered_bytes_ > kHighWaterBytes) accepting_ = false;
    if (envelope.sealed) SendSeal();
    stream_.Flush();
  }
  // Send, for a coroutine. The result is what a Receiver would get, redirects included.
  Future<std::string> Ask(std::string_view request, uint32_t replies = 1);
  // Likewise, for a command that may take any time while its shard is healthy.
  Future<std::string> AskAndBlock(std::string_view request);

  // Catches up with the worker's topology: retires if its server no longer serves the shard, and
  // shows the new epoch in its name, after all that it has already been given to send.
  void Follow();
  // Call once every kTick.
  void Tick();

  // Whether it is ready, and is neither backed up nor retired.
  bool accepting() const { return accepting_; }
  bool ready() const { return state_ == State::kReady && !retired_; }
  bool retired() const { return retired_; }
  bool idle() const { return tickets_.empty(); }
  std::string_view oldest_request() { return idle() ? "" : tickets_.front().request.bytes; }
  bool blocked() const { return blocked_; }
  // Whether it is blocked with a new name waiting behind the blocking command.
  bool holds_up_fence() const { return blocked_ && renaming_; }
  State state() const { return state_; }
  // If not empty, requests should not wait for this link but get this error reply.
  const std::string& failure() const { return failure_; }
  ShardId shard() const { return shard_; }
  const Profile& profile() const { return profile_; }
  std::string name() const { return name_.ToString(); }
  int64_t client_id() const { return client_id_; }

 private:
  // Clients stop feeding a link whose unanswered requests pass the first, until under the second.
  static constexpr size_t kHighWaterBytes = 8 << 20;
  static constexpr size_t kLowWaterBytes = kHighWaterBytes / 2;

  Task<> Handshake();
  void Run() override;
  void SendName();
  void SendSeal();
  Task<> TryEcho();
  void Fail(std::string_view cause, bool silent);
  size_t OnData(Frame input) override;
  bool TakeReply(Frame input, std::string_view& rest);
  bool TakeSealedReply(Frame input, std::string_view& rest);
  void Deliver(const Frame& reply);
  void SampleBigReply(const Ticket& ticket, size_t bytes);
  void OnEnd(std::string_view failure) override;
  void OnWritten() override;

  Context& context_;
  Pacer& pacer_;
  Owner& owner_;
  Stream stream_;
  Ring<Ticket> tickets_;
  size_t unanswered_bytes_ = 0;
  bool accepting_ = false;
  ReplyFramer framer_;
  Seal seal_;
  bool may_echo_ = false;
  std::optional<Task<>> echo_trial_;
  RequestStats& traffic_;
  uint32_t suspect_replies_ = 0;  // how many of those in flight are behind a diverted one
  uint32_t least_latency_ = 0;    // in microseconds: about the network's round trip

  const Profile profile_;
  const ShardId shard_;
  const std::string shard_name_;
  const Address address_;
  const uint64_t generation_;
  LinkName name_;
  int64_t client_id_ = 0;

  State state_ = State::kClosed;
  // It was closed in this callback, which may be the stream's own, so it must not reopen yet.
  bool just_closed_ = false;
  bool retired_ = false;
  bool abandoned_ = false;
  bool blocked_ = false;
  uint32_t blocking_position_ = 0;  // in tickets_
  bool renaming_ = false;
  std::string failure_;
  // The last failure was a timeout. Nobody waits for such a link, which reopens by itself.
  bool silent_ = false;
  Milliseconds retry_at_{0};
  // Counted in ticks, so that a pause of this process is not held against the server.
  Milliseconds silence_{0};
  Milliseconds idleness_{0};
  Event opened_;
  Task<> handshake_;
  std::string refusal_;  // why the handshake failed
};

// The error reply for requests that cannot reach a shard.
std::string ShardFailure(std::string_view shard, std::string_view cause);
inline bool IsShardFailure(std::string_view reply) { return reply.starts_with("-ERR shard "); }

}  // namespace keyway
