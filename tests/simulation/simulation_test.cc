// Drives the real mover and the real map tracker through random interleavings of faults.
// KEYWAY_SEED sets the first seed, and KEYWAY_RUNS how many follow.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "common/base/text.h"
#include "tests/simulation/admin.h"
#include "tests/simulation/proxy.h"

namespace keyway::simulation {
namespace {

constexpr Time kFaultWindow{40000};  // about as long as a plan takes
constexpr Time kLongestFreeze{80000};
constexpr Time kPatience{5000000};
constexpr int kMaxLastAdmins = 6;

// Two shards, a spare and two proxies. A plan runs while actors freeze and die, other admins take
// over, and one server at most fails. Then all must come to rest, with every key where it belongs.
class Scenario {
 public:
  Scenario(uint64_t seed, bool fences) : world_(seed), fences_(fences) {
    static const MapPtr kFirst = Share(StoredMap::First(
        {servers_[0], servers_[1]}, SlotMap::Even(std::vector<ShardId>{0, 1}), "simulation"));
    for (const Address& server : servers_) world_.ProcessAt(server) = world_.NewProcess();
    for (const Member& member : kFirst->shards) {
      world_.ProcessAt(member.address)->metadata = {{kFirst}};
    }
    for (const Slot key : kKeys) {
      oracle_.truth[key] = ++oracle_.last_value;
      world_.ProcessAt(servers_[kFirst->slots.OwnerOf(key)])->Write(key, oracle_.last_value);
    }
    for (auto& proxy : proxies_) proxy = NewProxy();
  }

  // Returns what went wrong, or "".
  std::string Run() {
    RunFor(Time(3000));
    RunWithFaults(FirstPlan());
    if (!may_leave_keys_ && Newest()->Find(0) != nullptr && world_.OneIn(2)) {
      RunWithFaults(PlanToMoveBack());
    }
    for (const auto& proxy : proxies_) proxy->served.clear();
    RunUntil("the proxies do not serve every key", [&] {
      return std::ranges::all_of(proxies_,
                                 [](auto& proxy) { return proxy->served.size() == kKeys.size(); });
    });
    CheckKeys();
    return oracle_.violation;
  }

 private:
  Plan FirstPlan() {
    Plan plan{.summary = "first"};
    if (world_.OneIn(3)) {
      plan.transfers = {{0, 1, Newest()->slots.SlotsOf(0)}};
      plan.leaving = {0};
    } else {
      plan.joining = {{.id = 2, .address = servers_[2]}};
      plan.transfers = {{0, 2, ToSet({0, kKeys[2]})}};
      if (world_.OneIn(3)) plan.transfers.push_back({1, 2, ToSet({kKeys[4], kKeys[4]})});
    }
    return plan;
  }

  Plan PlanToMoveBack() {
    const ShardId owner = Newest()->slots.OwnerOf(0);
    if (owner == 0) return {.summary = "nothing"};
    return {.transfers = {{owner, 0, Newest()->slots.SlotsOf(owner)}}, .summary = "back"};
  }

  void RunWithFaults(const Plan& plan) {
    StartAdmin(Admin::Command::kExecute, plan);
    int faults_left = world_.Below(5);
    for (int i = 0; i < faults_left; ++i) {
      world_.At(world_.now() + world_.UpTo(kFaultWindow), [this, &faults_left] {
        InjectFault();
        --faults_left;
      });
    }
    for (int last = 0; last < kMaxLastAdmins; ++last) {
      RunUntil("an admin hangs", [&] {
        return faults_left == 0 && world_.now() > all_up_at_ &&
               std::ranges::none_of(admins_, [](const auto& admin) { return admin->running(); });
      });
      for (const auto& admin : admins_) may_leave_keys_ |= admin->left_keys;
      RunFor(stalled_until_ - world_.now() + Time(1000));
      if (!Newest()->plan || !oracle_.violation.empty()) return;
      StartAdmin(last < 2 && world_.OneIn(2) ? Admin::Command::kResume : Admin::Command::kAbort,
                 {});
    }
    oracle_.violation = "the plan cannot be closed: " + admins_[admins_.size() - 2]->failure;
  }

  void InjectFault() {
    auto& proxy = proxies_.at(world_.Below(proxies_.size()));
    Admin& admin = *admins_.back();
    switch (world_.Below(7)) {
      case 0:
        proxy = NewProxy();
        return;
      case 1:
      case 2:
        return Freeze(*proxy->actor);
      case 3:
        Freeze(*admin.actor);
        break;
      case 4:
        admin.Kill();
        break;
      default:
        return FailServer();
    }
    if (world_.OneIn(3)) return;
    StartAdmin(world_.OneIn(2) ? Admin::Command::kResume : Admin::Command::kAbort, {});
  }

  void Freeze(Actor& actor) {
    actor.frozen_until = world_.now() + world_.UpTo(kLongestFreeze);
    if (world_.OneIn(2)) actor.stalled_until = actor.frozen_until;
    stalled_until_ = std::max(stalled_until_, actor.stalled_until);
  }

  // No write of a client is lost by it, so the oracle stays exact.
  void FailServer() {
    if (std::exchange(server_failed_, true)) return;
    const MapPtr map = Newest();
    const Address address = servers_.at(world_.Below(servers_.size()));
    const Member* member = map->Find(address);
    const bool is_source = map->move && member != nullptr && member->id == map->move->source;
    const std::shared_ptr<Process> old = std::exchange(world_.ProcessAt(address), nullptr);
    const std::shared_ptr<Process> next = world_.NewProcess();
    const bool comes_back_empty =
        member != nullptr && map->slots.SlotsOf(member->id).none() && !is_source && world_.OneIn(2);
    if (!comes_back_empty) {
      // A failover loses the last changes of the map; an old snapshot loses any number.
      const size_t oldest = is_source && world_.OneIn(3) ? 0 : old->durable;
      const int choices = static_cast<int>(old->metadata.size() - oldest);
      next->metadata = {old->metadata[oldest + world_.Below(choices)]};
      next->data = old->data;
    }
    // A demoted primary may go on answering the mover, and take its clean-up with it.
    const bool lingers = is_source && world_.OneIn(2);
    may_leave_keys_ |= lingers;
    for (const SocketPtr& socket : old->sockets) {
      socket->is_open &= lingers && socket->name.starts_with(kMoverNamePrefix);
    }
    all_up_at_ = world_.now() + (world_.OneIn(2) ? Time(0) : world_.UpTo(kFaultWindow));
    world_.At(all_up_at_, [this, address, next] { world_.ProcessAt(address) = next; });
  }

  void CheckKeys() {
    const MapPtr map = Newest();
    for (const Slot key : kKeys) {
      for (const Address& server : servers_) {
        if (!oracle_.violation.empty()) return;
        const bool owns = map->At(map->slots.OwnerOf(key)).address == server;
        const int found = world_.ProcessAt(server)->Read(key);
        if (owns ? found == oracle_.truth[key] : found == 0 || may_leave_keys_) continue;
        oracle_.violation = fmt::format("slot {} is {} {}", key,
                                        owns ? "wrong on" : "left behind on", server.ToString());
      }
    }
  }

  MapPtr Newest() {
    MapPtr newest;
    for (const Address& server : servers_) {
      const auto& process = world_.ProcessAt(server);
      if (process && IsNewer(process->map(), newest)) newest = process->map();
    }
    return newest;
  }

  std::unique_ptr<Proxy> NewProxy() {
    return std::make_unique<Proxy>(world_, oracle_, fmt::format("proxy{}", ++names_), servers_);
  }

  void StartAdmin(Admin::Command command, const Plan& plan) {
    admins_.push_back(std::make_unique<Admin>(world_, fmt::format("admin{}", ++names_), fences_));
    admins_.back()->Start(command, {servers_[0], servers_[1]}, plan);
  }

  void RunUntil(const char* otherwise, const std::function<bool()>& done) {
    const Time deadline = world_.now() + kPatience;
    while (oracle_.violation.empty() && !done()) {
      world_.Step();
      if (world_.now() > deadline) oracle_.violation = otherwise;
    }
  }

  void RunFor(Time duration) {
    const Time end = world_.now() + duration;
    RunUntil("time stands still", [&] { return world_.now() >= end; });
  }

  World world_;
  const bool fences_;
  const std::vector<Address> servers_ = {
      {.host = "a", .port = 1}, {.host = "b", .port = 2}, {.host = "c", .port = 3}};
  Oracle oracle_;
  std::array<std::unique_ptr<Proxy>, 2> proxies_;
  std::vector<std::unique_ptr<Admin>> admins_;
  int names_ = 0;
  bool server_failed_ = false;
  bool may_leave_keys_ = false;
  Time all_up_at_{0};
  Time stalled_until_{0};
};

uint64_t Setting(const char* name, uint64_t usual) {
  const char* text = std::getenv(name);
  return ParseNumber<uint64_t>(text != nullptr ? text : "").value_or(usual);
}

TEST(Simulation, NoFaultLosesResurrectsOrStrandsAKey) {
  const uint64_t first = Setting("KEYWAY_SEED", 1);
  const uint64_t runs = Setting("KEYWAY_RUNS", 2000);
  fmt::print("KEYWAY_SEED={} KEYWAY_RUNS={}\n", first, runs);
  for (uint64_t seed = first; seed < first + runs; ++seed) {
    EXPECT_EQ(Scenario(seed, true).Run(), "") << "KEYWAY_SEED=" << seed;
  }
}

TEST(Simulation, FindsAStaleCommandOnceTheFenceIsTakenOut) {
  std::string violation;
  for (uint64_t seed = 1; seed < 2000 && violation.empty(); ++seed) {
    violation = Scenario(seed, false).Run();
  }
  EXPECT_NE(violation, "");
  fmt::print("{}\n", violation);
}

}  // namespace
}  // namespace keyway::simulation
