#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/async/task.h"
#include "common/config/config.h"
#include "common/slots/pins.h"
#include "tools/keywayctl/base/move_options.h"
#include "tools/keywayctl/base/plan.h"
#include "tools/keywayctl/base/progress.h"

namespace keyway {

// A plan that was begun and is not finished.
struct OpenPlan {
  Plan rest;           // what is left to do; `joining` is empty
  std::string admin;   // who began it, if known
  std::string step;    // where the open move stands, such as "copying"; empty between moves
  SlotSet in_transit;  // keys of these slots may be on both ends of a move
};

struct DeploymentState {
  // Throws Error if there is none.
  const ShardState& ShardWith(ShardId shard) const;
  // It may also be one that joins by `plan`.
  const ShardState& ShardWith(ShardId shard, const Plan& plan) const;

  bool cluster = false;
  MapPtr stored;  // null for a cluster, and for plain shards that have no map yet
  uint64_t epoch = 0;
  std::vector<ShardState> shards;  // by ascending id
  SlotMap slots;
  Pins pins;
  std::optional<OpenPlan> open_plan;
  // What is wrong apart from shards that do not answer, such as copies of the map that disagree.
  std::vector<std::string> faults;
};

// A set of shards of either kind, as keywayctl's commands see it. A command calls Lock if it will
// change something, then Read, then the rest. Failures are thrown as Error.
//
// Proxies and their epochs are not here: they are read off the shards' client lists in the same way
// for both kinds.
class Deployment {
 public:
  virtual ~Deployment() = default;

  // Keeps other admins out for as long as this object lives. If one is at work, throws an Error
  // that says who is moving what. With `take_over` (--take-over), shuts that one out instead.
  virtual Task<> Lock(bool take_over) = 0;

  // Works while some shards are down. Plain shards that have no map yet get their first one, as
  // they would from a proxy, if Lock was called; otherwise it is only worked out, with epoch 0.
  virtual Task<DeploymentState> Read() = 0;

  // Looks at servers that are to join, and gives each the id that it will have. Changes nothing.
  // Throws if one is unreachable, a replica, of the wrong kind, or of another deployment.
  virtual Task<std::vector<ShardState>> Inspect(std::vector<Address> servers) = 0;
  // Throws, naming the cause, if the plan cannot work, but for lack of memory. Changes nothing.
  virtual Task<> Check(const Plan& plan, const MoveOptions& options) = 0;
  // Carries out a plan that Check passed. No other is open.
  virtual Task<> Execute(const Plan& plan, const MoveOptions& options, Progress& progress) = 0;
  // Finish, or give up, the open plan. There is one.
  virtual Task<> Resume(const MoveOptions& options, Progress& progress) = 0;
  virtual Task<> Abort(const MoveOptions& options, Progress& progress) = 0;

  // Asks Sentinel or the cluster for a failover, and returns the new primary once there is one.
  virtual Task<Address> Failover(ShardId shard) = 0;
};

// Such as "database 3" or "prefix 'rq:'".
std::string DescribePin(const Pin& pin);

// How this process is known to other admins and in the history: "user@host:pid", with no space.
const std::string& AdminName();

}  // namespace keyway
