#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "common/async/future.h"
#include "common/net/connection.h"
#include "common/topology/stored_map.h"

// Servers, sockets and time, all made up and all decided by one seed.
namespace keyway::simulation {

using Time = std::chrono::microseconds;
inline constexpr Time kNever = std::chrono::hours(1);
// Each key is alone in its slot, and is known by it.
using Data = std::map<Slot, int>;

// A proxy or a keywayctl.
struct Actor {
  Time frozen_until{0};
  Time stalled_until{0};  // what it has sent does not arrive before this
};

struct Socket;

// One run of a server.
struct Process {
  struct Metadata {
    MapPtr map;
    uint64_t receipt = 0;
  };

  void Write(Slot key, int value);  // 0 deletes
  int Read(Slot key) const { return data.contains(key) ? data.at(key) : 0; }
  const MapPtr& map() const { return metadata.back().map; }

  std::string run_id;
  Data data;
  std::vector<Metadata> metadata = {{}};  // every version, the current one last
  size_t durable = 0;                     // the version at the last write of a key
  std::vector<std::shared_ptr<Socket>> sockets;
};

struct Socket {
  std::shared_ptr<Actor> actor;
  std::shared_ptr<Process> process;
  int64_t id = 0;
  std::string name;  // empty until the server has run the first request
  bool is_open = true;
  std::function<void()> on_map_stored;
  std::deque<std::function<void()>> requests;
  Time last_reply{0};
};
using SocketPtr = std::shared_ptr<Socket>;

class World {
 public:
  explicit World(uint64_t seed) : random_(seed) {}
  ~World();

  int Below(int limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int odds) { return Below(odds) == 0; }
  Time UpTo(Time most) { return Time(Below(static_cast<int>(most.count()))); }

  Time now() const { return now_; }
  void At(Time time, std::function<void()> event) { events_.emplace(time, std::move(event)); }
  // Runs the next event. There is always one while a proxy lives.
  void Step();
  Future<> Sleep(const std::shared_ptr<Actor>& actor, Time duration);

  // The process that new connections to this address reach; null while it is down.
  std::shared_ptr<Process>& ProcessAt(const Address& address) { return nodes_[address.port]; }
  std::shared_ptr<Process> NewProcess();

  // Throws ConnectionLost.
  Task<SocketPtr> Connect(std::shared_ptr<Actor> actor, Address address, std::string name);
  // Runs `request` on the server, after the socket's earlier ones, unless it is closed by then.
  template <typename T>
  Future<T> Call(const SocketPtr& socket, std::function<T(Process&)> request) {
    const Promise<T> reply;
    Send(socket, [this, socket, reply, request = std::move(request)] {
      if (!socket->is_open) return Answer(socket, [reply] { reply.Fail(ConnectionLost("lost")); });
      Answer(socket, [reply, value = request(*socket->process)] { reply.Set(value); });
    });
    return reply.future();
  }
  Future<bool> Rename(const SocketPtr& socket, std::string name);
  Future<MapPtr> ReadMap(const SocketPtr& socket);
  Future<bool> SwapMap(const SocketPtr& socket, MapPtr expected, MapPtr next);
  Future<bool> Kill(const SocketPtr& socket, int64_t id);
  // What was sent before still arrives.
  void Close(const SocketPtr& socket);

 private:
  Time Latency();
  void Send(const SocketPtr& socket, std::function<void()> request);
  void Pump(const SocketPtr& socket);
  void Answer(const SocketPtr& socket, std::function<void()> reply);
  void Deliver(const std::shared_ptr<Actor>& actor, Time time, std::function<void()> event);

  std::mt19937_64 random_;
  Time now_{0};
  std::multimap<Time, std::function<void()>> events_;
  std::map<uint16_t, std::shared_ptr<Process>> nodes_;
  std::vector<std::shared_ptr<Process>> processes_;
};

}  // namespace keyway::simulation
