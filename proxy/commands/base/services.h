#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "proxy/backend/logins.h"
#include "proxy/backend/router.h"
#include "proxy/backend/script_loader.h"
#include "proxy/commands/base/command_table.h"
#include "proxy/commands/base/revocations.h"
#include "proxy/commands/base/session.h"
#include "proxy/pubsub/hub.h"

namespace keyway {

// What one worker's commands have to work with.
class Services {
 public:
  Services(Context& worker_context, const RuleBook& rules);
  ~Services();

  // Those of the worker on this thread, or null.
  static Services* OfThisThread();

  void Adopt(std::shared_ptr<const Topology> topology);
  void Tick();
  // Gives a session the links for this profile. It must have nothing unanswered but the errand
  // that asks.
  void SetProfile(Session& session, const Profile& profile, bool reads_from_replicas);
  void SetProfile(Session& session, const Profile& profile) {
    SetProfile(session, profile, session.replica_links != nullptr);
  }
  // Drops all that a session holds here.
  void Release(Session& session);

  const CommandTable& table() const { return *tables_.back(); }

  Context& context;
  Router router;
  Logins logins;
  ScriptLoader scripts;
  Hub hub;
  Sessions sessions;                    // the connected ones
  size_t carried_bytes = 0;             // of keys on their way between shards
  std::vector<uint32_t> key_positions;  // scratch space

 private:
  const RuleBook& rules_;
  // The current one is last. The others are kept because sessions point into them.
  std::vector<std::unique_ptr<CommandTable>> tables_;
  std::shared_ptr<const Reply> described_;
  Revocations revocations_{sessions, logins};
};

// Calls `work` on every worker's thread, this one included, and returns what each call returned.
// A worker that has stopped gives T().
template <typename T>
Task<std::vector<T>> OnEveryWorker(Context& context, std::function<T(Services&)> work) {
  std::vector<Future<T>> answers;
  for (Loop* loop : context.process.worker_loops) {
    const Promise<T> answer;
    answers.push_back(answer.future());
    loop->Post([work, answer, &home = context.loop] {
      Services* services = Services::OfThisThread();
      home.Post(
          [answer, result = services != nullptr ? work(*services) : T()] { answer.Set(result); });
    });
  }
  std::vector<T> results;
  for (Future<T>& answer : answers) results.push_back(co_await answer);
  co_return results;
}

}  // namespace keyway
