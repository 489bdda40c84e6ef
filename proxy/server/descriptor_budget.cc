#include "proxy/server/descriptor_budget.h"

#include <sys/resource.h>

#include <algorithm>

namespace keyway {
namespace {

constexpr size_t kForProcess = 16;         // standard streams, the main loop, files, look-ups
constexpr size_t kPerListener = 4;         // socket and door, in both families
constexpr size_t kForAdmin = 36;           // its listener and its connections
constexpr size_t kPerWorker = 4;           // its loop
constexpr size_t kPerServer = 4;           // the follower's connections, and the admin port's
constexpr size_t kPerWorkerAndServer = 8;  // links by protocol, database and user; subscriptions

}  // namespace

size_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised = {limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

Limits FitLimits(const Config& config, size_t descriptors, size_t servers) {
  const size_t workers = config.workers;
  const size_t reserved = kForProcess + (config.admin ? kForAdmin : 0) +
                          kPerListener * (config.listen.size() + config.listen_readers.size()) +
                          kPerWorker * workers +
                          servers * (kPerServer + kPerWorkerAndServer * workers);
  // The reserve is generous, and must not leave a tiny limit with no clients at all.
  const size_t left = std::max(descriptors - std::min(reserved, descriptors), descriptors / 4);
  Limits limits = config.limits;
  if (limits.clients + limits.private_links <= left) return limits;
  limits.clients = std::min(limits.clients, left - std::min(limits.private_links, left / 4));
  limits.private_links = std::min(limits.private_links, left - limits.clients);
  return limits;
}

}  // namespace keyway
