#include "proxy/commands/base/services.h"

namespace keyway {
namespace {

thread_local Services* current = nullptr;

}  // namespace

Services::Services(Context& worker_context, const RuleBook& rules)
    : context(worker_context),
      router(context),
      logins(router, [this] { revocations_.OnUsersChanged(); }),
      scripts(router),
      hub(router),
      rules_(rules) {
  tables_.push_back(std::make_unique<CommandTable>(Reply(), rules_, context.stats));
  current = this;
}

Services::~Services() { current = nullptr; }

Services* Services::OfThisThread() { return current; }

void Services::Adopt(std::shared_ptr<const Topology> topology) {
  if (topology->facts.commands && topology->facts.commands != described_) {
    described_ = topology->facts.commands;
    tables_.push_back(std::make_unique<CommandTable>(*described_, rules_, context.stats));
  }
  router.Adopt(std::move(topology));
  hub.Follow();
}

void Services::Tick() {
  router.Tick();
  logins.Tick();
  hub.Tick();
  revocations_.Tick();
}

void Services::SetProfile(Session& session, const Profile& profile, bool reads_from_replicas) {
  Profile for_replicas = profile;
  for_replicas.purpose = Profile::Purpose::kReplicaReads;
  session.links = router.pool().For(profile);
  session.replica_links = reads_from_replicas ? router.pool().For(for_replicas) : nullptr;
}

void Services::Release(Session& session) {
  session.EndTransaction();
  hub.Drop(session);
}

}  // namespace keyway
