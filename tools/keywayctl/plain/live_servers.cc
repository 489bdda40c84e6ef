#include "tools/keywayctl/plain/live_servers.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/text.h"
#include "common/topology/map_store.h"
#include "common/topology/provision.h"
#include "common/topology/server_info.h"
#include "tools/keywayctl/base/deployment.h"

namespace keyway {
namespace {

constexpr Milliseconds kHeartbeatPeriod{200};
// A fence waits this long for a replica, perhaps while clients wait for the fence.
constexpr Milliseconds kReplicaTimeout{400};
// How long a Sentinel or a provider may take to point at a replica that it has promoted.
constexpr Milliseconds kRepointTime{5000};
constexpr Milliseconds kRepointPollPeriod{100};
constexpr std::string_view kReceiptFunction = "__keyway_receipt";

}  // namespace

LiveServers::LiveServers(Loop& loop, const Config& config)
    : loop_(loop), config_(config), heartbeat_(loop, [this] { Beat(); }) {
  heartbeat_.Repeat(kHeartbeatPeriod);
}

std::string LiveServers::Name(std::string_view suffix) const {
  return fmt::format("{}{}:{}", is_mover_ ? kMoverNamePrefix : "keywayctl:", AdminName(), suffix);
}

void LiveServers::Beat() {
  const std::string name = Name(std::to_string(++beats_));
  for (const auto& entry : connections_) entry.second.connection->Try("HELLO", 2, "SETNAME", name);
}

const Primary& LiveServers::At(const Address& server) const {
  const auto found = connections_.find(server.ToString());
  if (found == connections_.end()) throw ConnectionLost(server.ToString() + " does not answer");
  return found->second;
}

Task<std::unique_ptr<Connection>> LiveServers::Dial(Address server, Protocol protocol) {
  const Primary known = At(server);
  auto connection = co_await Connection::Open(loop_, known.connection->address(), config_.access,
                                              Name("data"), protocol);
  const Reply info = co_await connection->Call("INFO", "server");
  if (InfoField(info.text, "run_id") != known.run_id) {
    throw ConnectionLost(server.ToString() + " has restarted or failed over");
  }
  co_return connection;
}

Task<Servers::Session> LiveServers::Connect(Address server) {
  connections_.erase(server.ToString());
  const Primary primary = co_await Primary::Open(loop_, server, config_, Name("0"));
  connections_[server.ToString()] = primary;
  Session session;
  session.run_id = primary.run_id;
  session.client_id = primary.connection->hello().Field("id").integer;
  co_return session;
}

Task<std::vector<Address>> LiveServers::ConnectReplicas(Address server) {
  const std::shared_ptr<Connection> primary = At(server).connection;
  const Reply info = co_await primary->Call("INFO", "replication");
  Access access = config_.access;
  access.timeout = kReplicaTimeout;
  std::vector<Address> connected;
  for (const Address& replica : OnlineReplicas(info.text, primary->address())) {
    const auto known = connections_.find(replica.ToString());
    if (known == connections_.end() || !known->second.connection->is_open()) {
      try {
        auto connection = co_await Connection::Open(loop_, replica, access, Name("0"));
        connections_[replica.ToString()].connection = std::move(connection);
      } catch (const Error&) {
        continue;
      }
    }
    std::vector<Address>& seen = replicas_[At(server).run_id];
    if (std::ranges::count(seen, replica) == 0) seen.push_back(replica);
    connected.push_back(replica);
  }
  co_return connected;
}

// Sentinel drops a replica's clients as it promotes it, so this connects afresh.
Task<bool> LiveServers::HasPromotedReplica(Address server) {
  Access access = config_.access;
  access.timeout = kReplicaTimeout;
  const std::vector<Address> replicas = replicas_[At(server).run_id];
  for (const Address& address : replicas) {
    try {
      const auto replica = co_await Connection::Open(loop_, address, access, Name("probe"));
      if (replica->hello().Field("role").text == "master") co_return true;
    } catch (const Error&) {
      continue;
    }
  }
  co_return false;
}

// A replica that was only split off, as for a backup, costs the wait and nothing else.
Task<> LiveServers::RequireStillPrimary(Address server) {
  const std::string run_id = At(server).run_id;
  const bool in_doubt = co_await HasPromotedReplica(server);
  const Milliseconds deadline = loop_.now() + (in_doubt ? kRepointTime : Milliseconds(0));
  while (true) {
    const Primary present = co_await Primary::Open(loop_, server, config_, Name("probe"));
    if (present.run_id != run_id) {
      throw ConnectionLost(server.ToString() + " has restarted or failed over");
    }
    if (loop_.now() >= deadline) co_return;
    co_await Sleep(kRepointPollPeriod);
  }
}

Task<MapPtr> LiveServers::ReadMap(Address server, MapPtr known) {
  co_return co_await keyway::ReadMap(*At(server).connection, known);
}

Task<bool> LiveServers::SwapMap(Address server, MapPtr expected, MapPtr next) {
  co_return co_await keyway::SwapMap(*At(server).connection, expected, next);
}

Task<std::vector<Peer>> LiveServers::ListPeers(Address server) {
  co_return co_await keyway::ListPeers(*At(server).connection);
}

// A kill discards unsent replies, so a blocked link is first unblocked, lest it pop an element that
// nobody gets. Without ERROR, that would crash Redis 7.0 during a write pause.
Task<> LiveServers::Kill(Address server, std::vector<Peer> peers) {
  Connection& connection = *At(server).connection;
  std::vector<Future<Reply>> replies;
  for (const Peer& peer : peers) {
    if (peer.blocked) connection.Try("CLIENT", "UNBLOCK", peer.id, "ERROR");
    replies.push_back(connection.Call("CLIENT", "KILL", "ID", peer.id));
  }
  for (Future<Reply>& reply : replies) co_await reply;
}

// A target that is too full for it merely has none, which errs on the safe side.
Task<> LiveServers::StoreReceipt(Address server, uint64_t receipt) {
  const std::string library = fmt::format(
      "#!lua name={0}\nredis.register_function{{function_name='{0}', flags={{'no-writes'}}, "
      "callback=function() return {1} end}}",
      kReceiptFunction, receipt);
  co_await At(server).connection->Try("FUNCTION", "LOAD", "REPLACE", library);
}

Task<uint64_t> LiveServers::ReadReceipt(Address server) {
  const Reply reply = co_await At(server).connection->Try("FCALL_RO", kReceiptFunction, 0);
  if (reply.is_error() && !reply.text.starts_with("ERR Function not found")) {
    throw ServerError(server, reply.text);
  }
  co_return reply.integer;
}

Task<> LiveServers::CopyFunctions(Address source, Address target) {
  co_await keyway::CopyFunctions(*At(source).connection, *At(target).connection,
                                 FunctionCopy::kReplace);
}

Task<std::unique_ptr<Copier>> LiveServers::OpenCopier(MapPtr map, const MoveOptions& options,
                                                      Progress& progress) {
  const auto dialer = [&](ShardId shard) {
    return [this, address = map->At(shard).address](Protocol protocol) {
      return Dial(address, protocol);
    };
  };
  const StoredMove& move = map->OpenMove();
  return keyway::OpenCopier(loop_, dialer(move.source), dialer(move.target), move.slots, map->pins,
                            options, progress);
}

std::chrono::microseconds LiveServers::Now() {
  return std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace keyway
