#include "proxy/backend/link_pool.h"

namespace keyway {
namespace {

constexpr Milliseconds kSpareLifetime{30'000};
constexpr Milliseconds kUnusedSetLifetime{30'000};
constexpr Milliseconds kUnblockRetryDelay{2};
// Less than the time that a fence waits for a proxy, unless it is told otherwise.
constexpr Milliseconds kLongPause{1000};
constexpr std::string_view kUnblockChannel = "__keyway__:unblock";

}  // namespace

Lease::Lease(Context& context, std::shared_ptr<LinkSet> home, std::shared_ptr<Link> link)
    : context_(&context), home_(std::move(home)), link_(std::move(link)) {}

Lease& Lease::operator=(Lease&& other) noexcept {
  std::swap(context_, other.context_);
  std::swap(home_, other.home_);
  std::swap(link_, other.link_);
  return *this;
}

Lease::~Lease() {
  if (!link_) return;
  if (link_->ready() && !link_->blocked()) {
    (*home_)[link_->shard()].spares.push_back({link_, context_->loop.now()});
  } else {
    link_->Close("its client has left");
  }
}

void LinkPool::CloseAll() {
  closed_ = true;
  for (Entry& entry : entries_) entry.unblocking = {};
  for (Entry& entry : entries_) entry.link->Close("the proxy is stopping");
}

std::shared_ptr<LinkSet> LinkPool::For(const Profile& profile) {
  std::shared_ptr<LinkSet>& set = sets_[profile];
  if (!set) set = std::make_shared<LinkSet>(LinkSet{.profile = profile});
  set->unused_for = {};
  return set;
}

std::shared_ptr<LinkSet> LinkPool::Own(int database, Protocol protocol, Profile::Purpose purpose) {
  return For({context_.config->access.credentials, protocol, database, purpose});
}

const std::shared_ptr<Link>& LinkPool::Shared(LinkSet& set, const Shard& shard) {
  std::shared_ptr<Link>& link = set[shard.id].shared;
  if (!link || link->retired()) link = Make(set.profile, shard, false);
  if (!closed_) link->Open();
  return link;
}

Lease LinkPool::Borrow(std::shared_ptr<LinkSet> set, const Shard& shard) {
  std::vector<LinkSet::Spare>& spares = (*set)[shard.id].spares;
  while (!spares.empty()) {
    std::shared_ptr<Link> link = std::move(spares.back().link);
    spares.pop_back();
    if (link->ready()) return {context_, std::move(set), std::move(link)};
  }
  if (context_.process.private_links >= context_.config->limits.private_links && !DropASpare()) {
    return {};
  }
  std::shared_ptr<Link> link = Make(set->profile, shard, true);
  link->Open();
  return {context_, std::move(set), std::move(link)};
}

// Makes room under the limit, at the expense of another shard or profile.
bool LinkPool::DropASpare() {
  for (const auto& entry : sets_) {
    for (LinkSet::ToShard& shard : entry.second->shards) {
      if (shard.spares.empty()) continue;
      shard.spares.back().link->Retire();
      shard.spares.pop_back();
      return true;
    }
  }
  return false;
}

std::shared_ptr<Link> LinkPool::Make(const Profile& profile, const Shard& shard, bool is_private) {
  const bool replica = profile.purpose == Profile::Purpose::kReplicaReads;
  const Address& address =
      replica ? shard.replicas[random_() % shard.replicas.size()] : shard.primary;
  auto link = std::make_shared<Link>(context_, owner_, profile, shard, address,
                                     is_private ? Link::Use::kPrivate : Link::Use::kShared);
  entries_.push_back({.link = link, .is_private = is_private});
  ++(is_private ? context_.stats.private_links : context_.stats.shared_links);
  if (is_private) ++context_.process.private_links;
  return link;
}

void LinkPool::Retire(const Credentials& credentials, ShardId shard) {
  for (Entry& entry : entries_) {
    Link& link = *entry.link;
    if (link.shard() == shard && link.profile().credentials == credentials) link.Retire();
  }
}

void LinkPool::Follow() {
  for (Entry& entry : entries_) {
    entry.link->Follow();
    if (entry.link->holds_up_fence()) StartUnblocking(entry);
  }
}

void LinkPool::UnblockAll() {
  for (Entry& entry : entries_) StartUnblocking(entry);
}

void LinkPool::StartUnblocking(Entry& entry) {
  if (!entry.unblocking.running()) entry.unblocking = Unblock(*entry.link);
}

// UNBLOCK does nothing if the blocking command has not been read yet, so it is repeated. The
// PUBLISH before it waits out a write pause, during which UNBLOCK would crash Redis 7.0.
Task<> LinkPool::Unblock(Link& link) {
  while (link.holds_up_fence() || (link.blocked() && context_.draining)) {
    if (link.retired()) co_return;
    const std::shared_ptr<LinkSet> set = Own(0, Protocol::kResp2, Profile::Purpose::kUnblocking);
    const std::shared_ptr<Link> control = Shared(*set, *context_.topology->Find(link.shard()));
    if (control->state() == Link::State::kOpening) co_await control->Opened();
    if (control->ready()) {
      co_await control->Ask(resp::Encode("PUBLISH", kUnblockChannel, "") +
                                resp::Encode("CLIENT", "UNBLOCK", link.client_id()),
                            2);
    }
    co_await Sleep(context_.loop, kUnblockRetryDelay);
  }
}

// Slots may have moved during a pause, and a fence misses the replicas that it cannot reach. Reads
// that are on their way go to the primary instead.
void LinkPool::CloseReplicaLinks() {
  for (Entry& entry : entries_) {
    if (entry.link->profile().purpose != Profile::Purpose::kReplicaReads) continue;
    entry.link->Close("the proxy was paused");
  }
}

void LinkPool::Tick() {
  const Milliseconds now = context_.loop.now();
  if (now - std::exchange(last_tick_, now) >= kLongPause) CloseReplicaLinks();
  for (Entry& entry : entries_) entry.link->Tick();
  DropUnused();
  entries_.remove_if([this](const Entry& entry) {
    if (entry.link.use_count() > 1 || !entry.link->idle()) return false;
    --(entry.is_private ? context_.stats.private_links : context_.stats.shared_links);
    if (entry.is_private) --context_.process.private_links;
    return true;
  });
}

void LinkPool::DropUnused() {
  const Milliseconds oldest = context_.loop.now() - kSpareLifetime;
  for (const auto& entry : sets_) {
    LinkSet& set = *entry.second;
    if (entry.second.use_count() == 1) set.unused_for += kTick;
    for (LinkSet::ToShard& shard : set.shards) {
      if (shard.shared && shard.shared->retired()) shard.shared.reset();
      std::erase_if(shard.spares, [oldest](const LinkSet::Spare& spare) {
        return spare.since < oldest || !spare.link->ready();
      });
    }
  }
  std::erase_if(sets_,
                [](const auto& entry) { return entry.second->unused_for > kUnusedSetLifetime; });
}

}  // namespace keyway
