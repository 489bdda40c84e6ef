#pragma once

#include <array>
#include <set>

#include "common/topology/map_tracker.h"
#include "tests/simulation/world.h"

namespace keyway::simulation {

inline constexpr std::array<Slot, 5> kKeys = {0, 1000, 2000, 3000, 16000};

// What one Redis would hold. Every command, on whichever server it runs, must find just that.
struct Oracle {
  Data truth;
  int last_value = 0;
  std::string violation;  // the first
};

// The real MapTracker, with the least of a watcher, a worker and a client around it.
class Proxy {
 public:
  Proxy(World& world, Oracle& oracle, const std::string& name, const std::vector<Address>& servers);
  ~Proxy();

  const std::shared_ptr<Actor> actor = std::make_shared<Actor>();
  std::set<Slot> served;  // keys that it has got an answer for

 private:
  struct Node {
    Address address;
    SocketPtr control;
    SocketPtr link;
    bool is_admitted = false;
    Task<> admitting;
    bool is_due = false;
    Promise<> woken;
  };

  Task<> Watch(Node& node);
  Task<> Visit(Node& node, MapTracker::Ticket ticket);
  Task<> Admit(Node& node);
  Task<> RunClient();
  Task<> RunCommand(Node& node, Slot key, bool is_write);
  void Publish();
  void Wake(Node& node);
  std::string LinkNameNow() const;

  World& world_;
  Oracle& oracle_;
  const std::string name_;
  MapTracker tracker_;
  std::map<uint16_t, Node> nodes_;  // by port
  MapPtr map_;
  Time map_since_{0};
  std::optional<Move> move_;
  TaskSet tasks_;
};

}  // namespace keyway::simulation
