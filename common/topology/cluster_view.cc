#include "common/topology/cluster_view.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/topology/server_info.h"

namespace keyway {
namespace {

using Endpoint = ClusterView::Endpoint;

constexpr size_t kNone = std::string_view::npos;

// The words of a line of CLUSTER NODES.
enum Column { kId, kAddress, kFlags, kPrimary, kPing, kPong, kEpoch, kLink, kFirstSlots };

template <typename Value>
Value ExpectShape(std::optional<Value> value) {
  if (!value) throw Error("cannot read the reply to CLUSTER NODES");
  return *value;
}

// Reads ip:port@bus[,hostname[,more]]. An IPv6 address has no brackets there.
void ReadAddress(std::string_view text, const Address& asked, Endpoint endpoint,
                 ClusterNode& node) {
  const size_t comma = text.find(',');
  const std::string_view rest = comma == kNone ? "" : text.substr(comma + 1);
  text = text.substr(0, comma);
  const size_t at = text.find('@');
  const size_t colon = text.rfind(':', at);
  const std::string fallback = asked.is_unix() ? "localhost" : asked.host;
  node.ip = colon == 0 ? fallback : text.substr(0, colon);
  node.bus_port = ExpectShape(ParseNumber<uint16_t>(text.substr(at + 1)));
  node.address.port = ExpectShape(ParseNumber<uint16_t>(text.substr(colon + 1, at - colon - 1)));
  node.address.tls = asked.tls;
  if (endpoint == Endpoint::kIp) node.address.host = node.ip;
  if (endpoint == Endpoint::kHostname) node.address.host = ToLower(rest.substr(0, rest.find(',')));
  if (node.address.host.empty()) node.address.host = fallback;
}

// Reads 5, 0-99, [5->-target] or [5-<-source].
void ReadSlots(std::string_view word, ClusterNode& node) {
  constexpr size_t kArrowBytes = 3;
  if (!word.starts_with('[')) {
    node.slots |= ExpectShape(ParseSlots(word));
    return;
  }
  word = word.substr(1, word.size() - 2);
  const size_t arrow = word.find('-');
  const Slot slot = ExpectShape(ParseNumber<Slot>(word.substr(0, arrow)));
  if (slot >= kSlotCount || arrow == kNone || arrow + kArrowBytes > word.size()) return;
  (word[arrow + 1] == '<' ? node.importing : node.migrating)[slot] =
      word.substr(arrow + kArrowBytes);
}

// CLUSTER SLOTS names a node by its preferred endpoint, and lists its IP address apart otherwise.
Endpoint PreferredEndpoint(const Reply& slots) {
  constexpr size_t kOtherNames = 3;
  if (slots.items.empty()) return Endpoint::kIp;
  const Reply& owner = slots[0][2];
  if (owner[0].is_nil()) return Endpoint::kUnknown;
  const bool ip_apart =
      owner.items.size() > kOtherNames && !owner[kOtherNames].Field("ip").is_nil();
  return ip_apart ? Endpoint::kHostname : Endpoint::kIp;
}

}  // namespace

ClusterView ClusterView::Parse(std::string_view text, const Address& asked, Endpoint endpoint) {
  ClusterView view;
  bool has_self = false;
  for (const std::string_view line : Split(text, '\n')) {
    const std::vector<std::string_view> words = Split(line.substr(0, line.find('\r')), ' ');
    if (words.size() < kFirstSlots) throw Error("cannot read the reply to CLUSTER NODES");
    const std::vector<std::string_view> flags = Split(words[kFlags], ',');
    const auto has = [&flags](std::string_view flag) {
      return std::ranges::count(flags, flag) > 0;
    };
    if (has("handshake") || has("noaddr")) continue;
    ClusterNode& node = view.nodes.emplace_back();
    node.id = words[kId];
    ReadAddress(words[kAddress], asked, endpoint, node);
    if (has("slave")) node.primary_id = words[kPrimary];
    node.failed = has("fail");
    node.config_epoch = ExpectShape(ParseNumber<uint64_t>(words[kEpoch]));
    for (size_t i = kFirstSlots; i < words.size(); ++i) ReadSlots(words[i], node);
    if (!has("myself")) continue;
    has_self = true;
    std::swap(node, view.nodes.front());
  }
  if (!has_self) throw Error(asked.ToString() + " does not list itself in CLUSTER NODES");
  return view;
}

const ClusterNode* ClusterView::Find(std::string_view id) const {
  const auto found = std::ranges::find(nodes, id, &ClusterNode::id);
  return found == nodes.end() ? nullptr : &*found;
}

bool ClusterView::HasOwners() const {
  return std::ranges::any_of(nodes, [](const ClusterNode& node) { return node.slots.any(); });
}

Task<std::unique_ptr<Connection>> ConnectToNode(Loop& loop, Address address, Access access,
                                                std::string name) {
  std::unique_ptr<Connection> node = co_await Connection::Open(loop, address, access, name);
  RequireSupportedVersion(*node);
  if (node->hello().Field("mode").text != "cluster") {
    throw UsageError(address.ToString() +
                     " is a plain server, not a cluster node: use --shards, not --cluster");
  }
  co_return node;
}

Task<ClusterView> ReadClusterView(Connection& node) {
  Future<Reply> slots_reply = node.Call("CLUSTER", "SLOTS");
  const Reply nodes = co_await node.Call("CLUSTER", "NODES");
  const Reply slots = co_await slots_reply;
  co_return ClusterView::Parse(nodes.text, node.address(), PreferredEndpoint(slots));
}

ShardId ShardIds::Of(const std::string& node_id) {
  if (const auto found = ids_.find(node_id); found != ids_.end()) return found->second;
  if (taken_.all()) return kNoShard;
  ShardId id = Crc16(node_id) % kMaxShards;
  while (taken_[id]) id = (id + 1) % kMaxShards;
  taken_.set(id);
  return ids_[node_id] = id;
}

void ShardIds::Release(const std::string& node_id) {
  if (const auto entry = ids_.extract(node_id)) taken_.reset(entry.mapped());
}

void ApplyClaims(std::vector<const ClusterNode*> nodes, ShardIds& ids, SlotMap& map) {
  std::ranges::stable_sort(nodes, {}, &ClusterNode::config_epoch);
  for (const ClusterNode* node : nodes) {
    if (node->is_primary() && node->slots.any()) map.Assign(node->slots, ids.Of(node->id));
  }
}

}  // namespace keyway
