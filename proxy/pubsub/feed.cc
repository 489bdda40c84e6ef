#include "proxy/pubsub/feed.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr std::string_view kPing = "*1\r\n$4\r\nPING\r\n";

// A request names one topic, so that it has one reply whether or not it succeeds.
std::string SubscribeRequest(TopicKind kind, std::string_view name) {
  return resp::Encode(WordsOf(kind).subscribe, name);
}

bool IsDenial(std::string_view error) { return error.starts_with("-NOPERM "); }

void Release(const std::vector<Promise<>>& waiters) {
  for (const Promise<>& waiter : waiters) waiter.Set();
}

}  // namespace

Feed::Feed(Context& context, Feed::Owner& owner, const Shard& shard)
    : context_(context),
      owner_(owner),
      shard_(shard),
      link_(context, *this, {context.config->access.credentials, Protocol::kResp3}, shard,
            shard.primary, Link::Use::kShared) {
  ++context_.stats.shared_links;
  link_.Open();
}

Feed::~Feed() {
  --context_.stats.shared_links;
  open_ = false;
  link_.Close("nobody is subscribed");
}

void Feed::Subscribe(TopicKind kind, std::string_view name) {
  if (!link_.ready()) return;
  context_.ReadClock();
  link_.Send({SubscribeRequest(kind, name)}, {.receiver = this});
}

void Feed::Unsubscribe(TopicKind kind, std::string_view name) {
  refused_.erase(SubscribeRequest(kind, name));
  if (!link_.ready()) return;
  // A server's own "sunsubscribe" looks like the reply to ours. With a PING in front, it does not
  // arrive while ours is the oldest request.
  if (kind == TopicKind::kSharded) link_.Send(kPing, {});
  link_.Send({resp::Encode(WordsOf(kind).unsubscribe, name)}, {});
}

Future<> Feed::Sync() {
  const Promise<> done;
  const Shard* shard = context_.topology->Find(shard_.id);
  link_.Open();
  if (link_.state() == Link::State::kClosed || link_.retired() || !link_.failure().empty() ||
      (shard != nullptr && !shard->healthy)) {
    done.Set();
  } else {
    syncs_.push_back(done);
    context_.loop.Schedule(*this);
  }
  return done.future();
}

void Feed::Run() {
  if (link_.state() == Link::State::kClosed) return link_.Open();
  if (link_.state() == Link::State::kReady && !syncs_.empty()) {
    pings_.Add(Ping(std::exchange(syncs_, {})));
  }
}

Task<> Feed::Ping(std::vector<Promise<>> waiters) {
  co_await link_.Ask(kPing);
  Release(waiters);
}

std::string_view Feed::Refusal(TopicKind kind, std::string_view name) const {
  if (refused_.empty()) return {};
  const auto found = refused_.find(SubscribeRequest(kind, name));
  if (found == refused_.end() || IsShardFailure(found->second)) return {};
  return found->second;
}

bool Feed::Serves(const Shard& shard) const {
  return shard.generation == shard_.generation && shard.primary == shard_.primary &&
         !link_.retired() &&
         (open_ || link_.profile().credentials == context_.config->access.credentials);
}

void Feed::Drain() {
  if (link_.ready()) link_.Send(kPing, {});
  link_.Retire();
}

void Feed::Tick() {
  link_.Tick();
  link_.Open();
  if (!link_.ready()) return;
  // A server refuses a subscription while a script keeps it busy, and Redis 8 while it is full.
  std::erase_if(refused_, [this](const auto& entry) {
    if (IsDenial(entry.second)) return false;
    link_.Send({entry.first}, {.receiver = this});
    return true;
  });
}

void Feed::OnChange(Link& /*link*/) {
  const bool closed = link_.state() == Link::State::kClosed;
  if (open_ ? closed : link_.ready()) {
    open_ = !closed;
    if (open_) {
      refused_.clear();
      owner_.OnOpen(*this);
    }
    owner_.OnChange();
    context_.loop.Schedule(*this);
  }
  if (closed) Release(std::exchange(syncs_, {}));
}

bool Feed::Divert(Link& /*link*/, Ticket& ticket, std::string_view reply) {
  if (ticket.envelope.receiver != this || !IsError(reply)) return false;
  refused_[std::string(ticket.request.bytes)] = reply;
  if (IsDenial(reply)) {
    spdlog::warn("Shard {} does not let Keyway's own user subscribe: {}", shard_.name,
                 Printable(reply.substr(1, reply.size() - 3), 256));
  }
  return true;
}

bool Feed::OnPush(Link& /*link*/, Frame push) {
  const Message message(push);
  const bool unasked = message.word == WordsOf(TopicKind::kSharded).unsubscribe &&
                       link_.oldest_request() != resp::Encode(message.word, message.topic);
  if (!message.is_published() && !unasked) return false;
  owner_.OnMessage(*this, message);
  return true;
}

}  // namespace keyway
