#include "tests/simulation/admin.h"

#include "tests/simulation/proxy.h"

namespace keyway::simulation {
namespace {

constexpr Milliseconds kMaxHold{12};
constexpr Milliseconds kGrace{15};
// Longer pauses would only add uneventful time.
constexpr Milliseconds kLongestSleep{10};

// Copies key by key, so that a request can be caught on its way by any fault.
class KeyCopier final : public Copier {
 public:
  KeyCopier(World& world, SocketPtr source, SocketPtr target, const SlotSet& slots)
      : world_(world), source_(std::move(source)), target_(std::move(target)), slots_(slots) {}

  Task<> CopyAll() override { return Settle(slots_); }

  Task<SlotSet> CatchUp(SlotSet slots, Milliseconds /*max_hold*/) override {
    co_return world_.OneIn(4) ? slots : SlotSet();
  }

  SlotSet NextGroup(const SlotSet& slots, Milliseconds /*max_hold*/) const override {
    const SlotSet low = slots & ToSet({0, kKeys[1]});
    return low.any() && world_.OneIn(2) ? low : slots;
  }

  Task<> Settle(SlotSet slots) override {
    for (const Slot key : kKeys) {
      if (!slots[key]) continue;
      const int value = co_await Read(source_, key);
      co_await Write(target_, key, value);
    }
  }

  Task<SlotSet> Finish(SlotSet slots) override {
    co_await Settle(slots);
    co_return world_.OneIn(10) ? slots& ToSet({0, kKeys[1]}) : SlotSet();
  }

  void Forget(const SlotSet& /*slots*/) override {}
  Task<> Wipe(SlotSet slots) override { return Delete(target_, slots); }

  Task<> CleanUp(SlotSet slots) override {
    co_await Read(target_, 0);
    co_await Delete(source_, slots);
  }

 private:
  Future<int> Read(const SocketPtr& socket, Slot key) {
    return world_.Call<int>(socket, [key](Process& server) { return server.Read(key); });
  }

  Future<bool> Write(const SocketPtr& socket, Slot key, int value) {
    return world_.Call<bool>(socket, [key, value](Process& server) {
      server.Write(key, value);
      return true;
    });
  }

  Task<> Delete(SocketPtr socket, SlotSet slots) {
    for (const Slot key : kKeys) {
      if (slots[key]) co_await Write(socket, key, 0);
    }
  }

  World& world_;
  const SocketPtr source_;
  const SocketPtr target_;
  const SlotSet slots_;
};

}  // namespace

Admin::Admin(World& world, const std::string& name, bool fences)
    : world_(world),
      fences_(fences),
      options_{.max_hold = kMaxHold, .grace = kGrace},
      keeper_(*this, name) {}

void Admin::Start(Command command, const std::vector<Address>& seeds, const Plan& plan) {
  task_ = Run(command, seeds, plan);
}

void Admin::Kill() {
  task_ = {};
  for (const SocketPtr& socket : std::exchange(sockets_, {})) world_.Close(socket);
}

Task<> Admin::Run(Command command, std::vector<Address> seeds, Plan plan) {
  PlanRunner runner(*this, keeper_, options_, *this);
  try {
    co_await keeper_.Survey(seeds);
    if (!keeper_.map()) throw Error("no map");
    if (keeper_.map()->plan) {
      if (command == Command::kResume) co_await runner.Resume();
      if (command == Command::kAbort) co_await runner.Abort();
    } else if (command == Command::kExecute) {
      for (const ShardState& joining : plan.joining) co_await keeper_.Include(joining.address);
      co_await runner.Execute(plan);
    }
  } catch (const Error& error) {
    failure = error.what();
  }
  for (const SocketPtr& socket : std::exchange(sockets_, {})) world_.Close(socket);
}

Task<SocketPtr> Admin::Dial(Address server) {
  const std::string name = std::string(kMoverNamePrefix) + keeper_.admin();
  const SocketPtr socket = co_await world_.Connect(actor, server, name);
  sockets_.push_back(socket);
  co_return socket;
}

const SocketPtr& Admin::SocketTo(const Address& server) {
  if (!controls_[server.port]) throw ConnectionLost("not connected");
  return controls_[server.port];
}

Task<Servers::Session> Admin::Connect(Address server) {
  world_.Close(std::exchange(controls_[server.port], nullptr));
  const SocketPtr socket = co_await Dial(server);
  controls_[server.port] = socket;
  const Session session{socket->process->run_id, socket->id};
  co_return session;
}

Task<MapPtr> Admin::ReadMap(Address server, MapPtr /*known*/) {
  co_return co_await world_.ReadMap(SocketTo(server));
}

Task<bool> Admin::SwapMap(Address server, MapPtr expected, MapPtr next) {
  co_return co_await world_.SwapMap(SocketTo(server), expected, next);
}

Task<std::vector<Peer>> Admin::ListPeers(Address server) {
  const std::function<std::vector<Peer>(Process&)> list = [fences = fences_](Process& process) {
    std::vector<Peer> peers;
    for (const SocketPtr& socket : process.sockets) {
      if (!socket->is_open || (!fences && socket->name.starts_with("keyway:"))) continue;
      peers.push_back({.id = socket->id, .name = socket->name});
    }
    return peers;
  };
  co_return co_await world_.Call(SocketTo(server), list);
}

Task<> Admin::Kill(Address server, std::vector<Peer> peers) {
  for (const Peer& peer : peers) co_await world_.Kill(SocketTo(server), peer.id);
}

Task<> Admin::StoreReceipt(Address server, uint64_t receipt) {
  const std::function<bool(Process&)> store = [receipt](Process& process) {
    process.metadata.push_back({process.map(), receipt});
    return true;
  };
  co_await world_.Call(SocketTo(server), store);
}

Task<uint64_t> Admin::ReadReceipt(Address server) {
  const std::function<uint64_t(Process&)> read = [](Process& process) {
    return process.metadata.back().receipt;
  };
  co_return co_await world_.Call(SocketTo(server), read);
}

Task<std::unique_ptr<Copier>> Admin::OpenCopier(MapPtr map, const MoveOptions& /*options*/,
                                                Progress& /*progress*/) {
  const StoredMove& move = map->OpenMove();
  std::vector<SocketPtr> ends;
  for (int end = 0; end < 2; ++end) {
    const Address server = map->At(end == 0 ? move.source : move.target).address;
    ends.push_back(co_await Dial(server));
    if (ends.back()->process != SocketTo(server)->process) throw ConnectionLost("another process");
  }
  co_return std::make_unique<KeyCopier>(world_, ends[0], ends[1], move.slots);
}

Task<> Admin::Sleep(Milliseconds duration) {
  co_await world_.Sleep(actor, std::clamp(duration, Milliseconds(0), kLongestSleep));
}

void Admin::Warn(std::string_view what) {
  left_keys |= what.find("copies") != std::string_view::npos;
}

}  // namespace keyway::simulation
