#pragma once

#include <list>
#include <map>
#include <memory>
#include <random>

#include "proxy/backend/link_set.h"

namespace keyway {

// A private link, for as long as this lives. It then goes back to its set if it is fit for reuse.
class Lease {
 public:
  Lease() = default;
  Lease(Context& context, std::shared_ptr<LinkSet> home, std::shared_ptr<Link> link);
  Lease(Lease&&) noexcept = default;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease();

  explicit operator bool() const { return link_ != nullptr; }
  Link* get() const { return link_.get(); }
  Link* operator->() const { return link_.get(); }

 private:
  Context* context_ = nullptr;
  std::shared_ptr<LinkSet> home_;
  std::shared_ptr<Link> link_;
};

// Makes a worker's links, keeps them up with the topology, and destroys each one once it is idle
// and nobody else holds it: never inside its own callback.
class LinkPool {
 public:
  LinkPool(Context& context, Link::Owner& owner) : context_(context), owner_(owner) {}

  std::shared_ptr<LinkSet> For(const Profile& profile);
  // Links with Keyway's own credentials. They carry only what Keyway itself needs to say.
  std::shared_ptr<LinkSet> Own(int database = 0, Protocol protocol = Protocol::kResp2,
                               Profile::Purpose purpose = Profile::Purpose::kData);

  // The set's shared link to a shard, opening if it is not open and may be.
  const std::shared_ptr<Link>& Shared(LinkSet& set, const Shard& shard);
  // A private link, ready or opening. Empty if the process has as many as it may.
  Lease Borrow(std::shared_ptr<LinkSet> set, const Shard& shard);
  // Lets go of the links that logged in to this shard with these credentials.
  void Retire(const Credentials& credentials, ShardId shard);

  // Call before the pool is destroyed. It opens no link afterwards.
  void CloseAll();
  void Follow();
  void Tick();
  // Makes every blocked link answer now.
  void UnblockAll();

 private:
  struct Entry {
    std::shared_ptr<Link> link;
    bool is_private = false;
    Task<> unblocking;
  };

  std::shared_ptr<Link> Make(const Profile& profile, const Shard& shard, bool is_private);
  void StartUnblocking(Entry& entry);
  Task<> Unblock(Link& link);
  bool DropASpare();
  void DropUnused();
  void CloseReplicaLinks();

  Context& context_;
  Link::Owner& owner_;
  std::map<Profile, std::shared_ptr<LinkSet>> sets_;
  std::list<Entry> entries_;  // a list, since a link's callback may add one during a walk
  bool closed_ = false;
  Milliseconds last_tick_ = context_.loop.now();
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace keyway
