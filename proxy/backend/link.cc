#include "proxy/backend/link.h"

#include <spdlog/spdlog.h>

#include <atomic>

#include "common/base/text.h"
#include "common/resp/request_framer.h"

namespace keyway {
namespace {

constexpr Milliseconds kReopenDelay{20};
// How long a server that has been replaced gets to answer what it still owes.
constexpr Milliseconds kRetiredTimeout{500};
// Keeps a server's `timeout` from closing a link just as a request sets out.
constexpr Milliseconds kHeartbeatPeriod{5000};
constexpr uint32_t kKeptTickets = 64;

std::atomic<uint64_t> last_serial = 0;
// A pause gathers nothing for a private link, so its traffic must not bring one about.
thread_local Pacer unheeded_pacer;

// Hands a reply to a coroutine, which may be gone by then.
class Question final : public Receiver {
 public:
  void OnReply(uint32_t /*tag*/, const Frame& reply) override {
    const std::unique_ptr<Question> self(this);
    answer.Set(std::string(reply.bytes));
  }
  Caller* caller() override { return nullptr; }

  Promise<std::string> answer;
};

}  // namespace

std::string ShardFailure(std::string_view shard, std::string_view cause) {
  return resp::ErrorReply(fmt::format("ERR shard {} is unavailable: {}", shard, cause));
}

Link::Link(Context& context, Owner& owner, Profile profile, const Shard& shard, Address address,
           Use use)
    : context_(context),
      pacer_(use == Use::kShared ? context.pacer : unheeded_pacer),
      owner_(owner),
      stream_(context.loop, *this),
      traffic_(context.stats.by_shard[shard.name]),
      profile_(std::move(profile)),
      shard_(shard.id),
      shard_name_(shard.name),
      address_(std::move(address)),
      generation_(shard.generation) {}

Link::~Link() { Require(tickets_.empty(), "a link is closed or idle before it is destroyed"); }

void Link::Open() {
  if (state_ != State::kClosed || retired_ || just_closed_ || context_.loop.now() < retry_at_)
    return;
  if (!silent_) failure_.clear();
  state_ = State::kOpening;
  silence_ = {};
  refusal_.clear();
  least_latency_ = UINT32_MAX;
  handshake_ = Handshake();
}

Task<> Link::Handshake() {
  try {
    if (address_ == Address()) throw Error("its address is not known yet");
    co_await stream_.Connect(address_, context_.config->access.tls);
    stream_.SetKeepAlive(context_.config->limits.tcp_keepalive);
    name_ = {context_.topology->epoch, ProcessName(), ++last_serial};
    const bool replica = profile_.purpose == Profile::Purpose::kReplicaReads;
    std::vector<Future<std::string>> steps;
    steps.push_back(Ask(EncodeHello(profile_.protocol, profile_.credentials, name())));
    if (profile_.database != 0) steps.push_back(Ask(resp::Encode("SELECT", profile_.database)));
    if (replica && context_.topology->cluster) steps.push_back(Ask(resp::Encode("READONLY")));
    for (Future<std::string>& step : steps) {
      const Reply reply = Reply::Decode(co_await step);
      if (reply.is_error()) throw Error(reply.text);
      if (!reply.items.empty()) client_id_ = reply.Field("id").integer;
    }
    const Applicant applicant{shard_, replica, client_id_, name()};
    Future<> admitted = CallFollower(
        context_, [applicant](Follower& follower) { return follower.Admit(applicant); });
    co_await admitted;
  } catch (const Error& error) {
    refusal_ = error.what();
  }
  context_.loop.Schedule(*this);
}

// Ends the handshake. That is not done inside its coroutine, since those who wait for the link may
// close it or open it again.
void Link::Run() {
  if (std::exchange(just_closed_, false)) owner_.OnChange(*this);
  if (state_ != State::kOpening || handshake_.running()) return;
  if (!refusal_.empty()) return Fail(refusal_, false);
  state_ = State::kReady;
  accepting_ = true;
  silent_ = false;
  failure_.clear();
  Follow();
  owner_.OnChange(*this);
  opened_.Notify();
}

Future<std::string> Link::Ask(std::string_view request, uint32_t replies) {
  auto* question = new Question;
  Future<std::string> answer = question->answer.future();
  context_.ReadClock();
  Send(request, {.receiver = question, .sealed = Seal::IsNeededBy(request), .replies = replies});
  return answer;
}

Future<std::string> Link::AskAndBlock(std::string_view request) {
  Future<std::string> answer = Ask(request);
  blocked_ = true;
  blocking_position_ = tickets_.tail() - 1;
  renaming_ = false;
  return answer;
}

void Link::Follow() {
  const Topology& topology = *context_.topology;
  const Shard* shard = topology.Find(shard_);
  const bool serves = shard != nullptr && shard->generation == generation_ &&
                      (profile_.purpose == Profile::Purpose::kReplicaReads
                           ? std::ranges::count(shard->replicas, address_) > 0
                           : shard->primary == address_);
  if (!serves) Retire();
  if (state_ != State::kReady || name_.epoch == topology.epoch || !topology.Fences(shard_)) return;
  name_.epoch = topology.epoch;
  renaming_ = true;
  SendName();
}

// HELLO is the one way to rename that every user may use.
void Link::SendName() {
  context_.ReadClock();
  Send({EncodeHello(profile_.protocol, {}, name())}, {});
}

void Link::SendSeal() {
  Seal::Append(stream_.outbox(), tickets_.tail() - 1, may_echo_);
  if (!echo_trial_) echo_trial_ = TryEcho();
}

Task<> Link::TryEcho() {
  const std::string reply = co_await Ask(resp::Encode("ECHO", ""));
  may_echo_ = !IsError(reply);
}

void Link::Abandon() {
  abandoned_ = true;
  Retire();
  if (stream_.unsent_bytes() == 0) stream_.EndOutput();
}

void Link::Retire() {
  if (retired_) return;
  retired_ = true;
  accepting_ = false;
  silence_ = {};
  if (state_ != State::kReady || idle()) Close("its server has changed");
}

void Link::Tick() {
  if (state_ == State::kClosed) {
    if (silent_) Open();
  } else if (state_ == State::kReady && idle()) {
    silence_ = {};
    if (retired_) return Close("its server has changed");
    if ((idleness_ += kTick) < kHeartbeatPeriod) return;
    if (tickets_.capacity() > kKeptTickets) tickets_.Shrink();
    SendName();
  } else if (blocked_ && !retired_ && context_.topology->Find(shard_)->healthy) {
    silence_ = {};
  } else {
    const Milliseconds timeout = retired_ ? kRetiredTimeout : context_.config->access.timeout;
    if ((silence_ += kTick) < timeout) return;
    Fail(fmt::format("no answer within {} ms", timeout.count()), true);
  }
}

void Link::Fail(std::string_view cause, bool silent) {
  // A server may close an idle link for reasons of its own. The next request opens another.
  if (state_ == State::kOpening || !idle()) {
    ++context_.stats.link_failures;
    spdlog::warn("Shard {} is unavailable: {}. Its commands fail until it answers again.",
                 shard_name_, Printable(cause, 256));
  }
  if (state_ == State::kOpening || silent) {
    failure_ = ShardFailure(shard_name_, cause);
    retry_at_ = context_.loop.now() + kReopenDelay;
  }
  silent_ = silent;
  Suspect(context_, shard_);
  Close(cause);
}

void Link::Close(std::string_view cause) {
  if (state_ == State::kClosed) return;
  handshake_ = {};
  pacer_.OnLinkIdle(stream_.descriptor());
  stream_.Close();
  framer_ = {};
  seal_ = {};
  echo_trial_.reset();
  may_echo_ = false;
  just_closed_ = true;
  context_.loop.Schedule(*this);
  state_ = State::kClosed;
  accepting_ = false;
  context_.ReadClock();
  const std::string error =
      ShardFailure(shard_name_, fmt::format("{}; the command may or may not have run", cause));
  while (!idle()) Deliver({error});
  owner_.OnChange(*this);
  opened_.Notify();
}

size_t Link::OnData(Frame input) {
  context_.ReadClock();
  idleness_ = {};
  if (!idle()) {
    const uint32_t latency = context_.micros - tickets_.front().sent_at;
    least_latency_ = std::min(least_latency_, latency);
    pacer_.OnShardInput(latency - least_latency_);
  }
  std::string_view rest = input.bytes;
  for (bool whole = true; whole && !rest.empty() && stream_.is_open();) {
    const bool sealed = !idle() && tickets_.front().envelope.sealed;
    whole = sealed ? TakeSealedReply(input, rest) : TakeReply(input, rest);
    if (whole || !sealed) silence_ = {};  // other replies must not hide that a seal never came
  }
  if (idle()) pacer_.OnLinkIdle(stream_.descriptor());
  if (!accepting_ && ready() && unanswered_bytes_ <= kLowWaterBytes) {
    accepting_ = true;
    owner_.OnChange(*this);
  }
  return input.bytes.size() - rest.size();
}

// Returns whether `rest` began with a whole reply or push, which it then removes.
inline bool Link::TakeReply(Frame input, std::string_view& rest) {
  const bool push = rest[0] == '>';
  const size_t size = framer_.Measure(rest, push || idle() ? 1 : tickets_.front().envelope.replies);
  if (size == ReplyFramer::kIncomplete) return false;
  if (size == ReplyFramer::kMalformed) {
    Fail("it does not speak the Redis protocol", false);
    return false;
  }
  const Frame reply = input.Part({rest.data(), size});
  rest.remove_prefix(size);
  if (push && owner_.OnPush(*this, reply)) return true;
  if (idle()) {
    Fail("it sent a reply that nobody asked for", false);
    return false;
  }
  Deliver(reply);
  return true;
}

bool Link::TakeSealedReply(Frame input, std::string_view& rest) {
  const std::optional<Seal::Found> found = seal_.Find(rest, tickets_.head());
  if (!found) return false;
  rest.remove_prefix(found->input_bytes);
  const std::string mended = Seal::Mend(found->replies, tickets_.front().envelope.replies);
  Deliver(mended.empty() ? input.Part(found->replies) : Frame(mended));
  return true;
}

void Link::Deliver(const Frame& reply) {
  if (tickets_.head() == blocking_position_) blocked_ = false;
  pacer_.OnReply(reply.bytes.size());
  const bool suspect = suspect_replies_ > 0;
  if (suspect) --suspect_replies_;
  Ticket ticket = std::move(tickets_.front());
  tickets_.Pop();
  unanswered_bytes_ -= ticket.request.bytes.size();
  const Envelope& envelope = ticket.envelope;
  if (envelope.receiver == nullptr) return;
  const bool error = IsError(reply.bytes);
  traffic_.Record(context_.micros - ticket.sent_at, error);
  if (reply.bytes.size() >= Sampler::kBigReplyBytes) SampleBigReply(ticket, reply.bytes.size());
  const uint32_t behind = tickets_.size();
  if ((error || suspect || envelope.replies > 1) && owner_.Divert(*this, ticket, reply.bytes)) {
    suspect_replies_ = behind;
    return;
  }
  envelope.receiver->OnReply(envelope.tag, reply);
}

// The key is the first argument that lies in the request's slot.
void Link::SampleBigReply(const Ticket& ticket, size_t bytes) {
  for (std::string_view rest = ticket.request.bytes; !rest.empty();) {
    const std::vector<std::string_view> args = TakeRequest(rest);
    for (const std::string_view arg : Args(args).subspan(1)) {
      if (context_.topology->pins.SlotOf(arg, profile_.database) != ticket.envelope.slot) continue;
      return context_.stats.sampler.SeeBigReply(ToLower(args[0]), arg, bytes);
    }
  }
}

void Link::OnEnd(std::string_view failure) {
  if (abandoned_) return Close("its client has left");
  Fail(failure.empty() ? "it closed the connection" : failure, false);
}

void Link::OnWritten() {
  pacer_.OnLinkWritten(stream_.descriptor());
  if (abandoned_ && stream_.unsent_bytes() == 0) stream_.EndOutput();
  if (stream_.unsent_bytes() > 0) silence_ = {};  // a large request is still on its way
}

}  // namespace keyway
