// Follows the map that plain shards store.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <unordered_set>

#include "common/base/text.h"
#include "common/topology/link_name.h"
#include "common/topology/server_facts.h"
#include "proxy/topology/follower.h"
#include "proxy/topology/shard_watcher.h"

namespace keyway {
namespace {

constexpr Milliseconds kFirstMapRetryPeriod{500};
constexpr Milliseconds kMapPollPeriod{500};
constexpr size_t kMaxLoggedBytes = 500;

void CountPlannedSlots(const StoredMap& map, Topology& topology) {
  if (!map.plan) return;
  for (const Transfer& step : map.plan->steps) {
    topology.planned_slots += static_cast<int>(step.slots.count());
    topology.moved_slots += static_cast<int>((step.slots & map.slots.SlotsOf(step.target)).count());
  }
}

class PlainFollower final : public Follower, private Chore {
 public:
  PlainFollower(Host host, std::shared_ptr<const Config> config)
      : host_(std::move(host)),
        context_{.loop = host_.loop,
                 .scripts = host_.scripts,
                 .config = std::move(config),
                 .tracker = MapTracker("proxy " + ProcessName()),
                 .changed = [this] { host_.loop.Schedule(*this); },
                 .donor = [this] { return FindDonor(); }},
        ticker_(host_.loop, [this] { Tick(); }),
        poller_(host_.loop, [this] { Poll(); }) {
    poller_.Repeat(kMapPollPeriod);
    context_.changed();
  }

  ~PlainFollower() override {
    for (const auto& entry : watchers_) entry.second->Stop();
  }

  Task<> Admit(Applicant applicant) override {
    const std::shared_ptr<ShardWatcher> watcher = WatcherOf(applicant.shard);
    if (!watcher) throw Error("shard " + std::to_string(applicant.shard) + " has left");
    co_await watcher->Vouch(applicant);
    const MapPtr needed = tracker().newest();
    const Primary server = watcher->primary();
    context_.changed();
    do {
      co_await context_.updated.Next();
      if (!watcher->failure().empty()) throw Error(watcher->failure());
      if (watcher->primary().run_id != server.run_id) {
        throw Error(watcher->shard().name + " has restarted or failed over");
      }
    } while (IsNewer(needed, published_map_) || !tracker().Trusts(server.address));
  }

  void Suspect(ShardId shard) override {
    if (const auto watcher = WatcherOf(shard)) watcher->Suspect();
    StartTicking();
  }

  Task<> Refresh() override {
    StartTicking();
    const auto watchers = watchers_;
    std::vector<Task<>> visits;
    visits.reserve(watchers.size());
    for (const auto& entry : watchers) visits.push_back(entry.second->Refresh());
    for (Task<>& visit : visits) co_await visit;
    const MapPtr needed = tracker().newest();
    while (IsNewer(needed, published_map_) && !given_up_) co_await context_.updated.Next();
  }

  void Reconfigure(std::shared_ptr<const Config> config) override {
    context_.config = std::move(config);
    for (const auto& entry : watchers_) entry.second->Reconfigure();
    context_.changed();
  }

 private:
  const MapTracker& tracker() const { return context_.tracker; }
  const std::vector<Address>& seeds() const { return context_.config->shards; }

  void StartTicking() {
    if (!ticker_.active()) ticker_.Repeat(ShardWatcher::kTick);
  }

  void Tick() {
    bool busy = false;
    for (const auto& entry : watchers_) busy |= entry.second->Tick();
    if (!busy) ticker_.Stop();
  }

  void Poll() {
    for (const auto& entry : watchers_) entry.second->Check();
    StartTicking();
  }

  std::shared_ptr<ShardWatcher> WatcherAt(const Address& address) const {
    const auto found = watchers_.find(address);
    return found == watchers_.end() ? nullptr : found->second;
  }

  std::shared_ptr<ShardWatcher> WatcherOf(ShardId shard) const {
    const Member* member = published_map_ ? published_map_->Find(shard) : nullptr;
    return member != nullptr ? WatcherAt(member->address) : nullptr;
  }

  std::shared_ptr<Connection> FindDonor() const {
    if (!tracker().newest()) return nullptr;
    for (const Member& member : tracker().newest()->shards) {
      const auto watcher = WatcherAt(member.address);
      if (watcher && watcher->can_donate()) return watcher->primary().connection;
    }
    return nullptr;
  }

  // Runs after every change that a watcher reports.
  void Run() override {
    if (given_up_) return;
    StartTicking();
    ChooseWatchers();
    if (!published_map_) FindOrMakeFirstMap();
    if (CanPublish()) Publish();
    for (const auto& entry : watchers_) entry.second->Update();
    context_.updated.Notify();
  }

  // The config's shards say where to look for the map: at first, and if all its shards are gone.
  void ChooseWatchers() {
    std::unordered_set<Address, AddressHash> wanted;
    bool lost = true;
    for (const MapPtr& map : {published_map_, tracker().newest()}) {
      if (!map) continue;
      for (const Member& member : map->shards) {
        wanted.insert(member.address);
        const auto watcher = WatcherAt(member.address);
        lost = lost && !(watcher && watcher->shard().healthy);
      }
    }
    if (lost || !published_map_) wanted.insert(seeds().begin(), seeds().end());
    std::erase_if(watchers_, [&](const auto& entry) {
      if (wanted.contains(entry.first)) return false;
      entry.second->Stop();
      context_.facts_changed = true;
      return true;
    });
    for (const Address& address : wanted) {
      auto& watcher = watchers_[address];
      if (watcher) continue;
      context_.tracker.Forget(address);
      watcher = std::make_shared<ShardWatcher>(context_, address);
    }
  }

  void FindOrMakeFirstMap() {
    std::vector<Primary> servers;
    std::string reason;
    for (const Address& seed : seeds()) {
      const auto watcher = WatcherAt(seed);
      if (watcher->is_misconfigured()) return GiveUp(UsageError(watcher->failure()));
      if (!tracker().Heard(seed)) continue;
      if (!watcher->shard().healthy) {
        reason = "waiting for " + seed.ToString() + ", since the first map needs every shard (" +
                 watcher->failure() + ")";
      }
      if (watcher->primary().connection) servers.push_back(watcher->primary());
    }
    if (tracker().newest()) return;
    if (!reason.empty()) return host_.not_ready(reason);
    if (servers.size() < seeds().size() || first_map_.running()) return;
    first_map_ = MakeFirstMap(std::move(servers));
  }

  Task<> MakeFirstMap(std::vector<Primary> servers) {
    std::optional<UsageError> refusal;
    try {
      const MapPtr map = co_await ProposeFirstMap(servers, "proxy " + ProcessName());
      if (!tracker().newest()) co_await StoreFirstMap(servers, map);
    } catch (const UsageError& error) {
      refusal = error;
    } catch (const Error& error) {
      host_.not_ready(std::string("cannot make the first map: ") + error.what());
    }
    co_await Refresh();  // the data may be there by someone else's first map
    if (refusal && !tracker().newest()) GiveUp(*refusal);
    co_await Sleep(host_.loop, kFirstMapRetryPeriod);
  }

  void GiveUp(const UsageError& error) {
    given_up_ = true;
    host_.give_up(error);
  }

  // A shard is first heard once it has its scripts, or has failed to answer.
  bool CanPublish() const {
    const auto heard = [&](const Address& address) { return tracker().Heard(address); };
    return !given_up_ && tracker().newest() &&
           std::ranges::all_of(tracker().newest()->shards, heard, &Member::address) &&
           (published_map_ || std::ranges::all_of(seeds(), heard));
  }

  void Publish() {
    const MapPtr map = tracker().newest();
    std::vector<Shard> shards;
    for (const Member& member : map->shards) {
      Shard& shard = shards.emplace_back(WatcherAt(member.address)->shard());
      shard.id = member.id;
      shard.gained_at = member.gained_at;
    }
    const std::optional<Move> move = tracker().CurrentMove();
    if (std::exchange(context_.facts_changed, false)) UpdateFacts();
    if (map == published_map_ && shards == published_->shards && move == published_->move &&
        facts_ == published_->facts) {
      return;
    }
    auto topology = std::make_shared<Topology>();
    topology->not_ready.clear();
    topology->epoch = map->epoch;
    topology->ownership = map->ownership;
    topology->shards = std::move(shards);
    topology->slots = map->slots;
    topology->pins = map->pins;
    topology->move = move;
    topology->facts = facts_;
    CountPlannedSlots(*map, *topology);
    LogChanges(*map);
    published_map_ = map;
    published_ = topology;
    context_.published_epoch = map->epoch;
    host_.publish(std::move(topology));
    context_.changed();  // some watchers may no longer be needed
  }

  void UpdateFacts() {
    std::vector<ServerFacts> servers;
    for (const auto& entry : watchers_) {
      if (const auto& facts = entry.second->facts()) servers.push_back(*facts);
    }
    facts_ = CombineFacts(servers, facts_);
  }

  void LogChanges(const StoredMap& map) const {
    if (published_map_) {
      for (const Change& change : map.history) {
        if (change.epoch <= published_map_->epoch) continue;
        spdlog::info("map epoch {}: {} (by {})", change.epoch,
                     Printable(change.what, kMaxLoggedBytes), Printable(change.admin));
      }
      return;
    }
    spdlog::info("map epoch {} of deployment {}: {} shards", map.epoch, map.deployment,
                 map.shards.size());
    for (const Address& seed : seeds()) {
      if (map.Find(seed) != nullptr) continue;
      spdlog::warn("{} is listed in the config, but is no shard of the stored map; only {}",
                   seed.ToString(), "keywayctl adds and removes shards");
    }
  }

  Host host_;
  ShardWatcher::Context context_;
  ByAddress<std::shared_ptr<ShardWatcher>> watchers_;
  Timer ticker_;
  Timer poller_;
  MapPtr published_map_;
  std::shared_ptr<const Topology> published_;
  ServerFacts facts_;
  bool given_up_ = false;
  Task<> first_map_;
};

}  // namespace

std::unique_ptr<Follower> FollowPlainShards(Follower::Host host,
                                            std::shared_ptr<const Config> config) {
  return std::make_unique<PlainFollower>(std::move(host), std::move(config));
}

}  // namespace keyway
