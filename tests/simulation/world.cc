#include "tests/simulation/world.h"

namespace keyway::simulation {
namespace {

constexpr Time kUsualLatency{200};
constexpr Time kRareLatency{5000};
constexpr int kRareLatencyOdds = 40;

}  // namespace

void Process::Write(Slot key, int value) {
  data.erase(key);
  if (value != 0) data[key] = value;
  durable = metadata.size() - 1;
}

World::~World() {
  for (const auto& process : processes_) {
    for (const SocketPtr& socket : std::exchange(process->sockets, {})) socket->requests.clear();
  }
}

void World::Step() {
  const auto next = events_.extract(events_.begin());
  now_ = next.key();
  next.mapped()();
}

Future<> World::Sleep(const std::shared_ptr<Actor>& actor, Time duration) {
  const Promise<> elapsed;
  Deliver(actor, now_ + duration, [elapsed] { elapsed.Set(); });
  return elapsed.future();
}

std::shared_ptr<Process> World::NewProcess() {
  const auto& process = processes_.emplace_back(std::make_shared<Process>());
  process->run_id = std::to_string(processes_.size());
  return process;
}

Task<SocketPtr> World::Connect(std::shared_ptr<Actor> actor, Address address, std::string name) {
  co_await Sleep(actor, Latency());
  const std::shared_ptr<Process> process = ProcessAt(address);
  if (!process) throw ConnectionLost("refused");
  const SocketPtr socket = process->sockets.emplace_back(std::make_shared<Socket>());
  socket->actor = actor;
  socket->process = process;
  socket->id = static_cast<int64_t>(process->sockets.size());
  co_await Rename(socket, name);
  co_return socket;
}

Future<bool> World::Rename(const SocketPtr& socket, std::string name) {
  return Call<bool>(socket, [socket, name = std::move(name)](Process& /*server*/) {
    socket->name = name;
    return true;
  });
}

Future<MapPtr> World::ReadMap(const SocketPtr& socket) {
  return Call<MapPtr>(socket, [](Process& server) { return server.map(); });
}

Future<bool> World::SwapMap(const SocketPtr& socket, MapPtr expected, MapPtr next) {
  return Call<bool>(socket, [this, expected, next](Process& server) {
    if (!IsSame(server.map(), expected)) return false;
    server.metadata.push_back({next, server.metadata.back().receipt});
    for (const SocketPtr& other : server.sockets) {
      if (other->is_open && other->on_map_stored) Answer(other, other->on_map_stored);
    }
    return true;
  });
}

Future<bool> World::Kill(const SocketPtr& socket, int64_t id) {
  return Call<bool>(socket, [id](Process& server) {
    return std::exchange(server.sockets.at(id - 1)->is_open, false);
  });
}

void World::Close(const SocketPtr& socket) {
  if (socket) Send(socket, [socket] { socket->is_open = false; });
}

Time World::Latency() { return UpTo(OneIn(kRareLatencyOdds) ? kRareLatency : kUsualLatency); }

void World::Send(const SocketPtr& socket, std::function<void()> request) {
  socket->requests.push_back(std::move(request));
  if (socket->requests.size() == 1) At(now_ + Latency(), [this, socket] { Pump(socket); });
}

void World::Pump(const SocketPtr& socket) {
  const auto again = [this, socket] { Pump(socket); };
  if (socket->actor->stalled_until > now_) return At(socket->actor->stalled_until, again);
  socket->requests.front()();
  socket->requests.pop_front();
  if (!socket->requests.empty()) At(now_ + Latency() / 4, again);
}

void World::Answer(const SocketPtr& socket, std::function<void()> reply) {
  socket->last_reply = std::max(socket->last_reply, now_ + Latency());
  Deliver(socket->actor, socket->last_reply, std::move(reply));
}

void World::Deliver(const std::shared_ptr<Actor>& actor, Time time, std::function<void()> event) {
  At(time, [this, actor, event = std::move(event)] {
    if (actor->frozen_until > now_) return Deliver(actor, actor->frozen_until, event);
    event();
  });
}

}  // namespace keyway::simulation
