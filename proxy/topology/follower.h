#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/async/task.h"
#include "common/config/config.h"
#include "common/net/loop.h"
#include "common/topology/topology.h"
#include "proxy/topology/script_store.h"

namespace keyway {

// A link that has named itself on a server, and asks to carry commands.
struct Applicant {
  ShardId shard = 0;
  bool replica = false;
  int64_t client_id = 0;  // as the server's HELLO gave it
  std::string name;
};

// Keeps up with who owns what, and publishes each change. There is one for each kind of backend.
// It lives on the main thread's loop; workers reach it through Loop::Post.
class Follower {
 public:
  struct Host {
    Loop& loop;
    // Scripts to load on every server that is new or has restarted.
    const ScriptStore& scripts;
    // Hands a topology to the workers, in order.
    std::function<void(std::shared_ptr<const Topology>)> publish;
    // Says why there is no topology yet. It does nothing once one is published.
    std::function<void(const std::string&)> not_ready;
    // Ends the process, for a fault that waiting cannot mend, such as the wrong kind of backend.
    std::function<void(const UsageError&)> give_up;
  };

  virtual ~Follower() = default;

  // Ends once a topology is published that the link may route by. Throws Error if it may not.
  virtual Task<> Admit(Applicant applicant) = 0;
  // A link to this shard broke, or was answered with a redirect or READONLY. Cheap to call often.
  virtual void Suspect(ShardId shard) = 0;
  // Ends once all that the reachable shards knew at the time of the call is published.
  virtual Task<> Refresh() = 0;
  // Uses new credentials, certificates and timeouts from now on.
  virtual void Reconfigure(std::shared_ptr<const Config> config) = 0;
};

// Both start following at once.
std::unique_ptr<Follower> FollowPlainShards(Follower::Host host,
                                            std::shared_ptr<const Config> config);
std::unique_ptr<Follower> FollowCluster(Follower::Host host, std::shared_ptr<const Config> config);

}  // namespace keyway
