#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "common/topology/cluster_view.h"
#include "proxy/topology/follower.h"

namespace keyway {

// Keeps the control connection to one cluster node, and reads its view when asked to. A silent node
// stalls only its watcher.
class NodeWatcher {
 public:
  static constexpr Milliseconds kTick{20};

  // What the watchers of one follower share.
  struct Context {
    Loop& loop;
    const ScriptStore& scripts;
    std::shared_ptr<const Config> config;
    // Called at the end of each visit, with the view if there is one. It must not destroy watchers.
    std::function<void(NodeWatcher&, const ClusterView*)> visited;
    uint64_t epoch = 0;
    bool has_news = false;  // something that the topology is made from has changed
  };

  // A seed has no id.
  NodeWatcher(Context& context, ClusterNode known) : node(std::move(known)), context_(context) {}

  // Call it every kTick after any change, for as long as it returns true.
  bool Tick();
  // Visits at the next tick, or somewhat later if the last visit failed.
  void Suspect() { due_ = true; }
  // Visits at once, or after the visit under way. Returns the `visits` by which that is done.
  uint64_t Hurry();
  void Reconnect() { stale_login_ = true; }

  bool visiting() const { return visit_.running(); }
  uint64_t visits() const { return visits_; }
  bool healthy() const { return failure_.empty(); }
  const std::string& failure() const { return failure_; }
  bool is_misconfigured() const { return misconfigured_; }
  const std::optional<ServerFacts>& facts() const { return facts_; }

  // The best that is known of it.
  ClusterNode node;
  Milliseconds last_listed{0};

 private:
  void Start();
  Task<> Visit();
  Task<ClusterView> Read();
  void SetFailure(const std::string& failure);

  Context& context_;
  std::unique_ptr<Connection> connection_;
  std::optional<ServerFacts> facts_;
  std::string failure_;
  uint64_t named_epoch_ = 0;
  uint64_t visits_ = 0;
  // Time in the current visit, or since the last. Counted in ticks, so that a pause of this process
  // is not held against the node.
  Milliseconds elapsed_{0};
  bool due_ = true;
  bool stale_login_ = false;
  bool misconfigured_ = false;
  bool prepared_ = false;  // whether it has had the scripts on this connection
  Task<> visit_;
};

}  // namespace keyway
