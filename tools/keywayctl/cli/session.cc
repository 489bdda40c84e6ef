#include "tools/keywayctl/cli/session.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/net/resolver.h"
#include "tools/keywayctl/cluster/cluster_deployment.h"
#include "tools/keywayctl/plain/plain_deployment.h"

namespace keyway {
namespace {

constexpr Milliseconds kInputPoll{20};
constexpr size_t kLongestAnswerBytes = 100;

// Without blanks, or nothing at the end of the input. The loop runs meanwhile, so that Ctrl-C
// works and connections stay alive.
Task<std::optional<std::string>> ReadAnswer(Loop& loop) {
  std::optional<std::string> answer;
  for (size_t size = 0; size < kLongestAnswerBytes; ++size) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    while (poll(&input, 1, 0) <= 0) co_await Sleep(loop, kInputPoll);
    char c = 0;
    if (read(STDIN_FILENO, &c, 1) != 1) break;
    if (!answer) answer.emplace();
    if (c == '\n') break;
    if (c > ' ') *answer += ToLower(c);
  }
  co_return answer;
}

// The names under which a server may be known: as given, and by each of its IP addresses.
Task<std::vector<std::string>> NamesOf(Loop& loop, Address server) {
  server.tls = server.tls && server.is_sentinel();
  std::vector<std::string> names = {server.ToString()};
  if (server.host.empty()) co_return names;
  try {
    const std::vector<sockaddr_storage> found = co_await Resolve(loop, server);
    std::ranges::transform(found, std::back_inserter(names), FormatSocketAddress);
  } catch (const Error&) {
    // A lost shard may have lost its DNS entry too.
  }
  co_return names;
}

}  // namespace

AdminSession::AdminSession(Loop& event_loop, const Arguments& given, const Config& settings,
                           Output& out)
    : loop(event_loop),
      arguments(given),
      config(settings),
      output(out),
      deployment(config.cluster.empty() ? std::make_unique<PlainDeployment>(loop, config)
                                        : OpenCluster(loop, config)),
      inspector(loop, config.access, state) {}

Task<> AdminSession::Read() { state = co_await deployment->Read(); }

Task<> AdminSession::LockAndRead() {
  if (!arguments.dry_run) co_await deployment->Lock(arguments.take_over);
  co_await Read();
}

void AdminSession::RequireNoOpenPlan() const {
  if (!state.open_plan) return;
  throw Error(fmt::format("a plan is still open ({}): run `keywayctl resume` or `keywayctl abort`",
                          Printable(state.open_plan->rest.summary)));
}

PlainDeployment& AdminSession::RequirePlain(std::string_view why_not) const {
  auto* plain = dynamic_cast<PlainDeployment*>(deployment.get());
  if (plain == nullptr) throw UsageError("a cluster " + std::string(why_not));
  return *plain;
}

Task<const ShardState*> AdminSession::FindServer(Address server, Among among) {
  const auto exact = std::ranges::find(state.shards, server, &ShardState::address);
  if (exact != state.shards.end()) co_return &*exact;
  const std::vector<std::string> wanted = co_await NamesOf(loop, server);
  for (const ShardState& shard : state.shards) {
    if (server.is_sentinel() && server.service == shard.address.service) co_return &shard;
    std::vector<Address> members;
    if (among == Among::kAllServers) members = shard.replicas;
    members.push_back(shard.primary);
    members.push_back(shard.address);
    for (const Address& member : members) {
      const std::vector<std::string> names = co_await NamesOf(loop, member);
      if (std::ranges::find_first_of(names, wanted) != names.end()) co_return &shard;
    }
  }
  co_return nullptr;
}

Task<const ShardState*> AdminSession::FindShard(std::string text, Among among) {
  if (const std::optional<ShardId> id = ParseNumber<ShardId>(text)) {
    const auto found = std::ranges::find(state.shards, *id, &ShardState::id);
    if (found != state.shards.end()) co_return &*found;
  } else {
    const Address server = Address::Parse(text);
    const ShardState* shard = co_await FindServer(server, among);
    if (shard != nullptr) co_return shard;
  }
  throw UsageError(Printable(text) + " is not a shard; `keywayctl status` lists them");
}

Task<bool> AdminSession::Confirm(bool ask) {
  output.Set("dry_run", {arguments.dry_run});
  if (arguments.dry_run) {
    output.Conclude("Dry run: nothing was changed.");
    co_return false;
  }
  output.Narrate();
  if (ask && !arguments.yes) {
    Write(stderr, "Go ahead? [y/N] ");
    const std::optional<std::string> answer = co_await ReadAnswer(loop);
    if (!answer || isatty(STDIN_FILENO) == 0) Write(stderr, "\n");
    if (!answer) throw UsageError("no answer came, so nothing was changed; scripts can pass --yes");
    if (*answer != "y" && *answer != "yes") throw Error("declined; nothing was changed");
  }
  changing_ = true;
  co_return true;
}

std::vector<Address> ParseAddresses(const std::vector<std::string>& texts) {
  std::vector<Address> addresses(texts.size());
  std::ranges::transform(texts, addresses.begin(),
                         [](const std::string& text) { return Address::Parse(text); });
  return addresses;
}

}  // namespace keyway
