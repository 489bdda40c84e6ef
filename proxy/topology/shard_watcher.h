#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/async/future.h"
#include "common/topology/map_tracker.h"
#include "common/topology/primary.h"
#include "common/topology/sentinel.h"
#include "proxy/topology/follower.h"

namespace keyway {

// Keeps the control connection to one plain shard. It visits the shard often, tells the tracker
// what it finds, and does there what the tracker asks for. A silent shard stalls only its watcher.
class ShardWatcher {
 public:
  static constexpr Milliseconds kTick{50};

  // What the watchers of one follower share.
  struct Context {
    Loop& loop;
    const ScriptStore& scripts;
    std::shared_ptr<const Config> config;
    MapTracker tracker;
    // Asks the follower to look at the watchers again, later in this pass of the loop.
    std::function<void()> changed;
    // Notified each time it has.
    Event updated;
    // A connection to some shard that has the users' function libraries, or null.
    std::function<std::shared_ptr<Connection>()> donor;

    uint64_t published_epoch = 0;
    Milliseconds newest_map_since{0};
    uint64_t last_generation = 0;
    bool facts_changed = false;
  };

  ShardWatcher(Context& context, Address address);

  // Call it every kTick after any change, for as long as it returns true.
  bool Tick();
  // Makes a routine visit, of which the follower hears only if it finds something new.
  void Check();
  // Acts on a change of the context.
  void Update();
  // Visits at the next tick.
  void Suspect() { suspected_ = true; }
  void Reconfigure();
  void Stop();

  // Ends once the shard was visited anew, or has proved silent.
  Task<> Refresh();
  // Reads the map on behalf of a link that has named itself. Throws Error unless the link is on
  // this very server process, or on a replica.
  Task<> Vouch(Applicant applicant);

  // All of a Shard but what the map says.
  const Shard& shard() const { return shard_; }
  const Primary& primary() const { return primary_; }
  const std::optional<ServerFacts>& facts() const { return facts_; }
  // Why it is not healthy.
  const std::string& failure() const { return failure_; }
  bool is_misconfigured() const { return misconfigured_; }
  bool can_donate() const;

 private:
  Task<> Run();
  Task<> Visit(MapTracker::Ticket ticket);
  Task<> Connect();
  Task<> Poll(MapTracker::Ticket ticket);
  Task<bool> RestoreFunctions();
  Task<> Repair();
  Task<> Rescue();
  Task<> ReadFor(Applicant applicant);
  void Report(MapTracker::Ticket ticket, const MapPtr& map);
  void FollowSentinels();
  void Fail(MapTracker::Ticket ticket, const std::string& failure);
  void Disconnect();
  void Wake();
  bool is_connected() const { return primary_.connection && primary_.connection->is_open(); }
  bool is_holding() const;
  Milliseconds newest_map_age() const { return context_.loop.now() - context_.newest_map_since; }

  Context& context_;
  const Address address_;
  std::unique_ptr<SentinelWatch> sentinels_;
  Primary primary_;
  Shard shard_;
  std::optional<ServerFacts> facts_;
  std::string failure_ = "it has not answered yet";
  std::string write_failure_;
  uint64_t named_epoch_ = 0;
  MapTracker::Ticket last_visit_ = 0;
  // Time in the current visit, or since the last. Counted in ticks, so that a pause of this process
  // is not held against the shard.
  Milliseconds elapsed_{0};
  bool is_subscribed_ = false;
  bool visiting_ = false;
  bool due_ = false;
  bool has_news_ = false;  // the follower must hear of the end of this visit
  bool suspected_ = false;
  bool may_have_moved_ = false;  // its name may lead to another server by now
  bool misconfigured_ = false;
  bool lacks_functions_ = false;
  bool stopped_ = false;
  Event woken_;
  Task<> run_;
};

}  // namespace keyway
