#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "common/net/buffer_allocator.h"
#include "proxy/backend/link_pool.h"
#include "proxy/backend/logins.h"
#include "proxy/commands/base/command.h"
#include "proxy/pubsub/topics.h"

namespace keyway {

// The commands between MULTI and EXEC.
struct Transaction {
  std::basic_string<char, std::char_traits<char>, BufferAllocator<char>> requests;
  std::vector<const Command*> commands;
  bool aborted = false;
};

// The keys that a client watches. They share a slot, and are watched on a private link.
struct WatchedKeys {
  WatchedKeys() = default;
  WatchedKeys(const WatchedKeys&) = delete;
  WatchedKeys& operator=(const WatchedKeys&) = delete;
  ~WatchedKeys();

  Lease link;
  std::string first_key;
  bool asking = false;  // the link's node is still importing the slot
  int database = 0;
  Slot slot = 0;
  uint64_t ownership = 0;  // Topology::ownership when it began
  bool broken = false;     // a change may have gone unseen, so EXEC must fail
  bool cleared = false;    // the server has forgotten the keys
};

// What commands know of a client, and how they answer it.
class Session : public Subscriber {
 public:
  // Reserves the next place among the replies. OnReply with the returned tag fills it.
  virtual uint32_t Expect(const Command& command) = 0;
  // Counts bytes that wait elsewhere to become its replies, or with a negative number stops
  // counting them. Past a limit this closes the client.
  virtual void Charge(ptrdiff_t bytes) = 0;
  // Takes no more requests, and hangs up once all is answered.
  virtual void Finish() = 0;
  virtual const Stream& stream() const = 0;
  Task<> BeforeFollowing(const Ticket& ticket, ShardId old_owner) final;

  void EndTransaction() {
    transaction.reset();
    watch.reset();
  }
  // Sends a blocking command on a private link. If the client hangs up, the server is left to
  // decide whether it gets an answer; if it gets none, the client is closed.
  Task<std::string> BlockOn(Link& link, std::string request);
  void NoteWrite(ShardId shard) { written_shards[shard] = true; }

  const Profile& profile() const { return links->profile; }
  int database() const { return links->profile.database; }

  uint64_t id = 0;
  std::string name;
  std::string library_name;
  std::string library_version;
  Milliseconds created{0};  // both by Loop::now
  Milliseconds last_active{0};
  const Command* last_command = nullptr;
  bool on_reader_endpoint = false;

  std::shared_ptr<const User> user;  // null until it has logged in, where it must
  // The shards' verdict on the waiting request: "" or the NOPERM error.
  std::optional<std::string> denial;
  std::unique_ptr<Transaction> transaction;
  std::unique_ptr<WatchedKeys> watch;

  std::vector<Link*> blocked_links;  // declared first, since the errand takes its links out
  // While this runs, the client's later requests wait.
  Task<> errand;
  // The latest SUBSCRIBE or the like. While it runs, only others of its kind may follow.
  Task<> subscription_change;
  // The errand is a blocking command, which is dropped if the client leaves.
  bool blocked = false;
  bool hung_up = false;  // it sends no more, and may or may not still be reading

  // The link that all unanswered requests took, if they took only one.
  const Link* only_link = nullptr;
  bool only_publishes = false;  // whether they are all PUBLISH or SPUBLISH
  ShardSet written_shards;

 protected:
  ~Session() = default;
};

using Sessions = std::unordered_map<uint64_t, Session*>;  // by id

}  // namespace keyway
