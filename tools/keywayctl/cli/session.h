#pragma once

#include <memory>
#include <string>

#include "tools/keywayctl/base/deployment.h"
#include "tools/keywayctl/cli/arguments.h"
#include "tools/keywayctl/inspect/inspector.h"
#include "tools/keywayctl/output/output.h"

namespace keyway {

class PlainDeployment;

// What every command works with.
class AdminSession {
 public:
  AdminSession(Loop& event_loop, const Arguments& given, const Config& settings, Output& out);

  Task<> Read();
  // Also keeps other admins out, except in a dry run.
  Task<> LockAndRead();
  // Throws if a plan is open.
  void RequireNoOpenPlan() const;

  // For what only plain shards can do. Throws UsageError: "a cluster " and `why_not`.
  PlainDeployment& RequirePlain(std::string_view why_not) const;

  // The shard that has this server, under any name for it; or null.
  enum class Among { kPrimaries, kAllServers };
  Task<const ShardState*> FindServer(Address server, Among among);
  // By id or address. Throws UsageError if there is none.
  Task<const ShardState*> FindShard(std::string text, Among among = Among::kPrimaries);

  // Whether to go on: not in a dry run. Throws if the admin says no, or cannot be asked.
  Task<bool> Confirm(bool ask = true);
  // Whether Confirm has said yes. Until then, there is nothing to clean up.
  bool changing() const { return changing_; }

  Loop& loop;
  const Arguments& arguments;
  const Config& config;
  Output& output;
  const std::unique_ptr<Deployment> deployment;
  DeploymentState state;
  Inspector inspector;
  // What to do if the change is interrupted.
  std::string advice =
      "`keywayctl resume` finishes an open plan, and `keywayctl abort` gives it up";

 private:
  bool changing_ = false;
};

// A login in one is refused: all shards share the config's.
std::vector<Address> ParseAddresses(const std::vector<std::string>& texts);

}  // namespace keyway
