#include "tests/simulation/proxy.h"

#include <fmt/format.h>

#include "common/topology/link_name.h"

namespace keyway::simulation {
namespace {

constexpr Time kPollPeriod{30000};
constexpr Time kThinkTime{1500};

}  // namespace

Proxy::Proxy(World& world, Oracle& oracle, const std::string& name,
             const std::vector<Address>& servers)
    : world_(world), oracle_(oracle), name_(name), tracker_(name) {
  for (const Address& server : servers) nodes_[server.port].address = server;
  for (auto& entry : nodes_) tasks_.Add(Watch(entry.second));
  tasks_.Add(RunClient());
}

Proxy::~Proxy() {
  actor->frozen_until = kNever;
  for (auto& entry : nodes_) {
    world_.Close(entry.second.control);
    world_.Close(entry.second.link);
  }
}

void Proxy::Wake(Node& node) {
  node.is_due = true;
  world_.At(world_.now(), [woken = node.woken] { woken.Set(); });
}

Task<> Proxy::Watch(Node& node) {
  while (true) {
    node.is_due = false;
    const MapTracker::Ticket ticket = tracker_.NextTicket();
    try {
      co_await Visit(node, ticket);
    } catch (const ConnectionLost&) {
      // As in the real watcher, only a failure to connect makes a shard lost.
      node.is_due = node.control != nullptr;
      if (!node.control) tracker_.Lost(node.address, ticket);
      node.control.reset();
    }
    Publish();
    if (node.is_due) continue;
    node.woken = {};
    const Time period = tracker_.IsHeldByMover() ? kPollPeriod / 8 : kPollPeriod;
    world_.At(world_.now() + world_.UpTo(period), [woken = node.woken] { woken.Set(); });
    co_await node.woken.future();
    co_await world_.Sleep(actor, Time(1));
  }
}

Task<> Proxy::Visit(Node& node, MapTracker::Ticket ticket) {
  if (!node.control) {
    node.control = co_await world_.Connect(actor, node.address, "control");
    node.control->on_map_stored = [this, &node] { Wake(node); };
  }
  const SocketPtr control = node.control;
  const MapPtr map = co_await world_.ReadMap(control);
  tracker_.Saw(node.address, ticket, control->process->run_id, map);
  Publish();
  if (const auto write = tracker_.WriteFor(node.address); write && !world_.OneIn(2)) {
    co_await world_.SwapMap(control, write->expected, write->next);
    node.is_due = true;
  }
  const MapPtr hold = tracker_.newest();
  if (!tracker_.IsHeldByMover()) co_return;
  const StoredMove& move = hold->OpenMove();
  // Safety must not rest on this clock, so it is sometimes wrong.
  const bool overstayed = world_.now() - map_since_ > move.max_hold || world_.OneIn(40);
  if (move.source_run_id != control->process->run_id || !overstayed) co_return;
  co_await world_.Kill(control, move.mover_client_id);
  const MapPtr after = co_await world_.ReadMap(control);
  if (IsSame(after, hold)) tracker_.KilledMover(control->process->run_id, hold);
}

std::string Proxy::LinkNameNow() const { return LinkName{map_->epoch, name_, 1}.ToString(); }

void Proxy::Publish() {
  for (auto& entry : nodes_) {
    if (tracker_.NeedsRead(entry.second.address)) Wake(entry.second);
  }
  const MapPtr newest = tracker_.newest();
  if (!newest) return;
  move_ = tracker_.CurrentMove();
  if (std::exchange(map_, newest) == newest) return;
  map_since_ = world_.now();
  for (auto& entry : nodes_) {
    Node& node = entry.second;
    const Member* member = map_->Find(node.address);
    if (!node.link) continue;
    if (member == nullptr) {
      world_.Close(std::exchange(node.link, nullptr));
      node.is_admitted = false;
    } else if (!move_ || member->id == move_->source || member->id == move_->target) {
      world_.Rename(node.link, LinkNameNow());
    }
  }
}

Task<> Proxy::Admit(Node& node) {
  try {
    const SocketPtr link = co_await world_.Connect(actor, node.address, LinkNameNow());
    node.link = link;
    world_.Rename(link, LinkNameNow());
    const SocketPtr control = node.control;
    if (control && control->process == link->process) {
      const MapTracker::Ticket ticket = tracker_.NextTicket();
      const MapPtr map = co_await world_.ReadMap(control);
      tracker_.Saw(node.address, ticket, control->process->run_id, map);
      Publish();
      node.is_admitted = node.link == link && tracker_.Trusts(node.address);
    }
  } catch (const ConnectionLost&) {
    node.is_admitted = false;
  }
  if (node.is_admitted) co_return;
  world_.Close(std::exchange(node.link, nullptr));
  Wake(node);
}

Task<> Proxy::RunClient() {
  while (true) {
    co_await world_.Sleep(actor, world_.UpTo(kThinkTime));
    const Slot key = kKeys.at(world_.Below(kKeys.size()));
    const bool is_write = !world_.OneIn(3);
    if (!map_ || (move_ && move_->held[key] && (is_write || !move_->holds_only_writes))) continue;
    Node& node = nodes_.at(map_->At(map_->slots.OwnerOf(key)).address.port);
    if (node.is_admitted) {
      tasks_.Add(RunCommand(node, key, is_write));
    } else if (!node.admitting.running()) {
      node.admitting = Admit(node);
    }
  }
}

Task<> Proxy::RunCommand(Node& node, Slot key, bool is_write) {
  const SocketPtr link = node.link;
  const int value = world_.OneIn(4) ? 0 : ++oracle_.last_value;
  const std::function<bool(Process&)> command = [&oracle = oracle_, key, is_write, value,
                                                 epoch = map_->epoch](Process& server) {
    if (server.Read(key) != oracle.truth[key] && oracle.violation.empty()) {
      oracle.violation =
          fmt::format("a command routed by epoch {} found {} in slot {} on process {}, not {}",
                      epoch, server.Read(key), key, server.run_id, oracle.truth[key]);
    }
    if (is_write) server.Write(key, oracle.truth[key] = value);
    return true;
  };
  try {
    co_await world_.Call(link, command);
    served.insert(key);
  } catch (const ConnectionLost&) {
    if (node.link != link) co_return;
    node.link.reset();
    node.is_admitted = false;
  }
}

}  // namespace keyway::simulation
