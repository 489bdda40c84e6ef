// Follows a Redis or Valkey Cluster.
//
// A node is believed about itself. What it says of another counts if that one is silent or the
// claim is newer; any other disagreement only prompts a visit. So a node that lags cannot turn the
// map back, and a quiet cluster is asked one question in each period, whatever its size.

#include <spdlog/spdlog.h>

#include <algorithm>
#include <list>
#include <map>

#include "common/topology/server_facts.h"
#include "proxy/topology/cluster_layout.h"
#include "proxy/topology/node_watcher.h"

namespace keyway {
namespace {

constexpr Milliseconds kClusterPollPeriod{250};
// How long gossip may take to tell every node of a new one.
constexpr Milliseconds kGossipTime{3000};

bool Agree(const ClusterNode& one, const ClusterNode& other) {
  return one.slots == other.slots && one.primary_id == other.primary_id;
}

class ClusterFollower final : public Follower, private Chore {
 public:
  ClusterFollower(Host host, std::shared_ptr<const Config> config)
      : host_(std::move(host)),
        context_{.loop = host_.loop,
                 .scripts = host_.scripts,
                 .config = std::move(config),
                 .visited = [this](auto& watcher, auto* view) { OnVisit(watcher, view); }},
        ticker_(host_.loop, [this] { Tick(); }),
        poller_(host_.loop, [this] { PollNext(); }) {
    poller_.Repeat(kClusterPollPeriod);
    host_.loop.Schedule(*this);
  }

  // The nodes themselves refuse a command that is not theirs.
  Task<> Admit(Applicant /*applicant*/) override { co_return; }

  void Suspect(ShardId shard) override {
    const auto found = layout_.node_of().find(shard);
    if (found != layout_.node_of().end()) nodes_.at(found->second).Suspect();
    StartTicking();
  }

  Task<> Refresh() override {
    std::map<std::string, uint64_t> goals;
    for (const auto& entry : layout_.node_of())
      goals[entry.second] = nodes_.at(entry.second).Hurry();
    const auto reached = [this](const auto& goal) {
      const auto found = nodes_.find(goal.first);
      return found == nodes_.end() || !found->second.healthy() ||
             found->second.visits() >= goal.second;
    };
    host_.loop.Schedule(*this);
    do {
      co_await updated_.Next();
    } while (!std::ranges::all_of(goals, reached));
  }

  void Reconfigure(std::shared_ptr<const Config> config) override {
    context_.config = std::move(config);
    for (auto& entry : nodes_) entry.second.Reconnect();
    seeds_.clear();
    host_.loop.Schedule(*this);
  }

 private:
  void StartTicking() {
    if (!ticker_.active()) ticker_.Repeat(NodeWatcher::kTick);
  }

  void Tick() {
    bool busy = !seeds_.empty();
    for (NodeWatcher& seed : seeds_) seed.Tick();
    for (auto& entry : nodes_) busy |= entry.second.Tick();
    if (!busy) ticker_.Stop();
  }

  // The next node in turn, and the replicas that may be about to take over.
  void PollNext() {
    StartTicking();
    for (NodeWatcher& seed : seeds_) seed.Suspect();
    for (auto& entry : nodes_) {
      const auto primary = nodes_.find(entry.second.node.primary_id);
      if (primary != nodes_.end() && !primary->second.healthy()) entry.second.Suspect();
    }
    for (size_t tries = 0; tries < nodes_.size(); ++tries) {
      auto next = nodes_.upper_bound(last_polled_);
      if (next == nodes_.end()) next = nodes_.begin();
      last_polled_ = next->first;
      if (!next->second.healthy() || next->second.visiting()) continue;
      next->second.Hurry();
      return;
    }
  }

  void OnVisit(NodeWatcher& watcher, const ClusterView* view) {
    host_.loop.Schedule(*this);
    if (view == nullptr) return;
    const ClusterNode& self = view->self();
    const bool seed = watcher.node.id.empty();
    // One that has left the cluster, or is still joining it, knows too little of the others.
    const bool informed = seed || self.slots.any() || !self.is_primary();
    if (!seed) {
      ClusterNode known = self;
      known.address = watcher.node.address;  // redirects name it as the others know it
      Learn(watcher, known);
    }
    if (!informed) return;
    if (seed && !view->HasOwners()) {
      return host_.not_ready(self.address.ToString() + " knows of no node that owns a slot");
    }
    bool agrees = true;
    for (const ClusterNode& node : view->nodes) {
      if (node.id != watcher.node.id) agrees &= Hear(node);
    }
    agrees &= view->nodes.size() == nodes_.size();
    context_.has_news |= !std::exchange(latest_agreed_, agrees) || !agrees;
    watcher.last_listed = host_.loop.now();
    latest_ = *view;
  }

  // Returns whether that was known already.
  bool Hear(const ClusterNode& rumour) {
    const auto [entry, is_new] = nodes_.try_emplace(rumour.id, context_, rumour);
    NodeWatcher& watcher = entry->second;
    watcher.last_listed = host_.loop.now();
    const bool agrees = Agree(rumour, watcher.node);
    if (!agrees || rumour.failed) watcher.Suspect();
    const uint64_t epoch = watcher.node.config_epoch;
    const bool counts =
        rumour.config_epoch > epoch || (!watcher.healthy() && rumour.config_epoch == epoch);
    ClusterNode known = counts ? rumour : watcher.node;
    known.address = rumour.address;
    Learn(watcher, known);
    return agrees && !is_new;
  }

  void Learn(NodeWatcher& watcher, const ClusterNode& known) {
    context_.has_news |= watcher.node != known;
    watcher.node = known;
  }

  // Runs after every visit.
  void Run() override {
    StartTicking();
    DropLeavers();
    ChooseSeeds();
    if (published_ ? std::exchange(context_.has_news, false) : IsReady()) Publish();
    updated_.Notify();
  }

  void DropLeavers() {
    if (!latest_) return;
    std::erase_if(nodes_, [this](const auto& entry) {
      const NodeWatcher& watcher = entry.second;
      const bool overdue = host_.loop.now() - watcher.last_listed > kGossipTime;
      const bool gone = !watcher.healthy() || (overdue && watcher.node.slots.none());
      if (!gone || latest_->Find(entry.first) != nullptr) return false;
      layout_.Forget(entry.first);
      context_.has_news = true;
      return true;
    });
  }

  // The config's nodes say where to look: at first, and if no node that owns a slot answers.
  void ChooseSeeds() {
    const auto serves = [](const auto& entry) {
      return entry.second.healthy() && entry.second.node.slots.any();
    };
    if (std::ranges::any_of(nodes_, serves)) return seeds_.clear();
    if (seeds_.empty()) {
      for (const Address& seed : context_.config->cluster) {
        seeds_.emplace_back(context_, ClusterNode{.address = seed}).Hurry();
      }
    }
    if (published_) return;
    for (const NodeWatcher& seed : seeds_) {
      if (seed.is_misconfigured()) return host_.give_up(UsageError(seed.failure()));
    }
    const auto healthy = [](const NodeWatcher& seed) { return seed.healthy(); };
    if (std::ranges::none_of(seeds_, healthy)) {
      host_.not_ready("no cluster node answers (" + seeds_.front().failure() + ")");
    } else if (!nodes_.empty()) {
      host_.not_ready("no primary answers at the address that the cluster gives for it");
    }
  }

  bool IsReady() const {
    bool has_facts = false;
    for (const auto& [id, watcher] : nodes_) {
      if (watcher.node.is_primary() && watcher.healthy() && watcher.visits() == 0) return false;
      has_facts = has_facts || watcher.facts();
    }
    return has_facts;
  }

  void Publish() {
    layout_.Update(latest_ ? latest_->nodes : std::vector<ClusterNode>());
    std::vector<ServerFacts> facts;
    for (const auto& [id, watcher] : nodes_) {
      if (const auto& known = watcher.facts()) facts.push_back(*known);
      next_.epoch = std::max(next_.epoch, watcher.node.config_epoch);
    }
    next_.facts = CombineFacts(facts, next_.facts);
    context_.epoch = next_.epoch;
    const bool same_map = published_ && next_.slots == published_->slots;
    if (same_map && next_.shards == published_->shards && next_.epoch == published_->epoch &&
        next_.ownership == published_->ownership && next_.facts == published_->facts) {
      return;
    }
    if (!same_map) {
      spdlog::info("cluster epoch {}: {} shards; {}", next_.epoch, next_.shards.size(),
                   published_ ? "slots have changed owner" : "the map is known");
    }
    published_ = std::make_shared<const Topology>(next_);
    host_.publish(published_);
  }

  Host host_;
  NodeWatcher::Context context_;
  std::list<NodeWatcher> seeds_;
  std::map<std::string, NodeWatcher> nodes_;  // by node id
  std::optional<ClusterView> latest_;
  bool latest_agreed_ = false;  // with all that was known of the nodes
  Topology next_{.not_ready = "", .cluster = true};
  ClusterLayout layout_{nodes_, next_};
  std::shared_ptr<const Topology> published_;
  std::string last_polled_;
  Event updated_;
  Timer ticker_;
  Timer poller_;
};

}  // namespace

std::unique_ptr<Follower> FollowCluster(Follower::Host host, std::shared_ptr<const Config> config) {
  return std::make_unique<ClusterFollower>(std::move(host), std::move(config));
}

}  // namespace keyway
