#include "proxy/topology/shard_watcher.h"

#include <spdlog/spdlog.h>

#include "common/topology/link_name.h"
#include "common/topology/map_store.h"
#include "common/topology/peers.h"
#include "common/topology/provision.h"
#include "common/topology/server_facts.h"
#include "common/topology/server_info.h"
#include "proxy/topology/control_connection.h"
#include "proxy/topology/rescue.h"

namespace keyway {
namespace {

// The link may have been renamed for a new epoch since it applied.
bool IsSameLink(std::string_view listed, std::string_view applied) {
  const auto a = LinkName::Parse(listed);
  const auto b = LinkName::Parse(applied);
  return a && b && a->proxy == b->proxy && a->serial == b->serial;
}

}  // namespace

ShardWatcher::ShardWatcher(Context& context, Address address)
    : context_(context), address_(std::move(address)) {
  shard_.name = address_.ToString();
  shard_.generation = ++context_.last_generation;
  shard_.healthy = false;
  if (!address_.is_sentinel()) shard_.primary = address_;
  Reconfigure();
}

void ShardWatcher::Reconfigure() {
  run_ = {};
  if (address_.is_sentinel()) {
    sentinels_ = std::make_unique<SentinelWatch>(context_.loop, address_, *context_.config);
  }
  if (primary_.connection) primary_.connection->set_timeout(context_.config->access.timeout);
  run_ = Run();
}

void ShardWatcher::Stop() {
  stopped_ = true;
  run_ = {};
  sentinels_.reset();
  Disconnect();
  failure_ = shard_.name + " is no longer a shard";
}

bool ShardWatcher::Tick() {
  elapsed_ += kTick;
  if (sentinels_) FollowSentinels();
  MapTracker& tracker = context_.tracker;
  if (visiting_) {
    if (elapsed_ < kPatience) return true;
    last_visit_ = tracker.NextTicket();
    tracker.Lost(address_, last_visit_);
    has_news_ = true;
    context_.changed();
    return true;
  }
  const bool dropped = shard_.healthy && !is_connected();
  const bool lagging = write_failure_.empty() && tracker.WriteFor(address_);
  const bool has_plan = tracker.newest() && tracker.newest()->plan;
  const bool deaf = shard_.healthy && !is_subscribed_ && has_plan;
  const bool retry = !shard_.healthy && elapsed_ >= kRetryPeriod;
  if (suspected_ || dropped || lagging || deaf || retry || is_holding()) Wake();
  return visiting_ || !shard_.healthy || sentinels_ || has_plan;
}

void ShardWatcher::Check() {
  if (shard_.healthy && !visiting_) woken_.Notify();
}

void ShardWatcher::Update() {
  if (is_connected() && named_epoch_ != context_.published_epoch) {
    named_epoch_ = context_.published_epoch;
    primary_.connection->Try("HELLO", 3, "SETNAME", ControlName(named_epoch_));
  }
  const MapTracker& tracker = context_.tracker;
  if (!tracker.NeedsRead(address_) && (tracker.Trusts(address_) || !tracker.WriteFor(address_)))
    return;
  has_news_ = true;  // so the end of a visit under way brings another update
  if (!visiting_) Wake();
}

void ShardWatcher::Wake() {
  due_ = true;
  woken_.Notify();
}

// Abandons even a visit that waits for the old primary, which may be frozen.
void ShardWatcher::FollowSentinels() {
  const Address named = sentinels_->primary();
  if (named == Address() || shard_.primary == Address() || named == shard_.primary) return;
  spdlog::warn("shard {} has failed over from {} to {}", shard_.name, shard_.primary.ToString(),
               named.ToString());
  run_ = {};
  Disconnect();
  shard_.primary = named;
  shard_.generation = ++context_.last_generation;
  context_.changed();
  run_ = Run();
}

Task<> ShardWatcher::Refresh() {
  const MapTracker::Ticket asked = context_.tracker.NextTicket();
  Wake();
  while (last_visit_ < asked && !stopped_) co_await context_.updated.Next();
}

Task<> ShardWatcher::Run() {
  while (true) {
    visiting_ = true;
    has_news_ = std::exchange(due_, false) || !shard_.healthy || !is_connected() ||
                !context_.tracker.Trusts(address_);
    const Shard before = shard_;
    suspected_ = false;
    elapsed_ = {};
    const MapTracker::Ticket ticket = context_.tracker.NextTicket();
    try {
      co_await Visit(ticket);
    } catch (const UsageError& error) {
      misconfigured_ = true;
      Fail(ticket, error.what());
    } catch (const Error& error) {
      Fail(ticket, error.what());
    }
    last_visit_ = std::max(last_visit_, ticket);
    visiting_ = false;
    elapsed_ = {};
    if (has_news_ || due_ || shard_ != before) context_.changed();
    if (!due_) co_await woken_.Next();
  }
}

Task<> ShardWatcher::Visit(MapTracker::Ticket ticket) {
  const bool was_connected = is_connected();
  if (!was_connected || may_have_moved_) co_await Connect();
  try {
    co_await Poll(ticket);
    co_await Rescue();
    co_await Repair();
  } catch (const ConnectionLost&) {
    // A connection that was merely killed is no reason to call the shard down.
    if (!was_connected || elapsed_ >= kPatience) throw;
    due_ = true;
  } catch (const ServerError& error) {
    // Nor is a long script.
    if (!shard_.healthy || !error.reply.starts_with("BUSY")) throw;
    context_.tracker.Lost(address_, ticket);
    has_news_ = true;
  }
}

Task<> ShardWatcher::Connect() {
  may_have_moved_ = false;
  const std::shared_ptr<const Config> config = context_.config;
  if (sentinels_ && shard_.primary == Address()) shard_.primary = co_await sentinels_->Primary();
  const uint64_t epoch = context_.published_epoch;
  Primary opened = co_await Primary::Open(context_.loop, shard_.primary, *config,
                                          ControlName(epoch), Protocol::kResp3);
  if (is_connected() && opened.run_id == primary_.run_id) co_return;

  // Scripts can publish here too, so a message is only a reason to read the map.
  opened.connection->OnPush([this](const Reply& /*message*/) { Wake(); });
  facts_ = co_await ReadServerFacts(context_.loop, *opened.connection, config->access);
  context_.facts_changed = true;
  if (opened.run_id != primary_.run_id) {
    co_await LoadScripts(*opened.connection, context_.scripts.All());
    if (!primary_.run_id.empty()) {
      spdlog::warn("shard {} is a new server process", shard_.name);
      shard_.generation = ++context_.last_generation;
      lacks_functions_ = true;
    }
  }
  Disconnect();
  primary_ = std::move(opened);
  primary_.address = address_;
  named_epoch_ = epoch;
  is_subscribed_ = false;
}

Task<> ShardWatcher::Poll(MapTracker::Ticket ticket) {
  MapTracker& tracker = context_.tracker;
  Connection& server = *primary_.connection;
  const bool knew_a_map = tracker.newest() != nullptr;
  if (!is_subscribed_ && knew_a_map) {
    const Reply reply = co_await server.Try("SUBSCRIBE", kMapChannel);
    is_subscribed_ = !reply.is_error();  // Redis 8 refuses while it is full
  }
  Future<Reply> info_reply = server.Call("INFO", "replication", "memory");
  MapPtr map = co_await ReadMap(server, tracker.newest());
  const Reply info = co_await info_reply;
  if (InfoField(info.text, "role") != "master") {
    shard_.generation = ++context_.last_generation;
    due_ = true;  // its name may already lead to the new primary
    throw Error(shard_.primary.ToString() + " has become a replica");
  }
  lacks_functions_ |= !map;
  if (lacks_functions_) {
    const bool restored = co_await RestoreFunctions();
    if (restored) map = co_await ReadMap(server, map);
  }
  Report(ticket, map);
  due_ |= !knew_a_map && tracker.newest();  // to subscribe
  if (!shard_.healthy && last_visit_ > 0) spdlog::info("shard {} is up", shard_.name);
  shard_.healthy = true;
  shard_.replicas = OnlineReplicas(info.text, shard_.primary);
  misconfigured_ = false;
  failure_.clear();
  co_await RestoreMaxmemory(server, info.text);
}

void ShardWatcher::Report(MapTracker::Ticket ticket, const MapPtr& map) {
  if (IsNewer(map, context_.tracker.newest())) context_.newest_map_since = context_.loop.now();
  const bool is_news = !IsSame(map, context_.tracker.CopyOn(address_));
  context_.tracker.Saw(address_, ticket, primary_.run_id, map);
  if (is_news || has_news_) context_.changed();
}

Task<bool> ShardWatcher::RestoreFunctions() {
  const std::shared_ptr<Connection> donor = context_.donor();
  if (!donor) {
    lacks_functions_ = !context_.tracker.Trusts(address_);
    co_return false;
  }
  try {
    co_await CopyFunctions(*donor, *primary_.connection, FunctionCopy::kMissing);
  } catch (const Error& error) {
    spdlog::warn("cannot copy function libraries to shard {}: {}", shard_.name, error.what());
  }
  lacks_functions_ = false;
  co_return true;
}

bool ShardWatcher::can_donate() const {
  return is_connected() && !lacks_functions_ && context_.tracker.CopyOn(address_) &&
         elapsed_ < kPatience;
}

Task<> ShardWatcher::Repair() {
  MapTracker& tracker = context_.tracker;
  // The writer of a fresh map is about to pass it on itself.
  if (tracker.Trusts(address_) && newest_map_age() < kTick) co_return;
  const std::optional<MapTracker::Write> write = tracker.WriteFor(address_);
  if (!write) co_return;
  // Redis 7.0 would put the store's own message inside the transaction's reply. That is also why
  // nobody subscribes while the first map may have to be stored.
  if (std::exchange(is_subscribed_, false)) primary_.connection->Try("UNSUBSCRIBE", kMapChannel);
  try {
    co_await SwapMap(*primary_.connection, write->expected, write->next);
    write_failure_.clear();
    due_ = true;
  } catch (const ConnectionLost&) {
    throw;
  } catch (const Error& error) {
    if (write_failure_ != error.what()) spdlog::warn("cannot store the map: {}", error.what());
    write_failure_ = error.what();
    tracker.Refused(address_);
    has_news_ = true;
  }
}

bool ShardWatcher::is_holding() const {
  const MapTracker& tracker = context_.tracker;
  if (!tracker.IsHeldByMover() || newest_map_age() < kTick) return false;
  const std::optional<StoredMove>& move = tracker.newest()->move;
  return move && move->source_run_id == primary_.run_id;
}

Task<> ShardWatcher::Rescue() {
  MapTracker& tracker = context_.tracker;
  const MapPtr map = tracker.newest();
  if (is_holding()) {
    has_news_ = true;
    co_await RescueHold(*primary_.connection, primary_.run_id, tracker, newest_map_age());
  } else if (map && map->HasPendingPin() && map->At(map->Decider()).address == address_) {
    co_await RescuePin(*primary_.connection, tracker);
  }
}

Task<> ShardWatcher::Vouch(Applicant applicant) {
  for (bool first_try = true;; first_try = false) {
    if (!shard_.healthy || !is_connected()) co_await Refresh();
    if (!shard_.healthy || !is_connected()) {
      throw Error(failure_.empty() ? shard_.name + " does not answer" : failure_);
    }
    try {
      co_await ReadFor(applicant);
      co_return;
    } catch (const ConnectionLost&) {
      if (!first_try) throw;
    }
  }
}

Task<> ShardWatcher::ReadFor(Applicant applicant) {
  MapTracker& tracker = context_.tracker;
  const Primary server = primary_;
  const MapTracker::Ticket ticket = tracker.NextTicket();
  Task<std::vector<Peer>> listing;
  if (!applicant.replica) listing = ListPeers(*server.connection, applicant.client_id);
  const MapPtr map = co_await ReadMap(*server.connection, tracker.newest());
  if (server.connection != primary_.connection) throw ConnectionLost(shard_.name + " has changed");
  Report(ticket, map);
  if (applicant.replica) co_return;
  const std::vector<Peer> listed = co_await listing;
  if (!listed.empty() && IsSameLink(listed.front().name, applicant.name)) co_return;
  may_have_moved_ = true;
  Suspect();
  throw Error("the link to " + shard_.name + " was closed, or has reached another server");
}

void ShardWatcher::Fail(MapTracker::Ticket ticket, const std::string& failure) {
  if (failure != failure_) spdlog::warn("shard {} is down: {}", shard_.name, failure);
  failure_ = failure;
  shard_.healthy = false;
  Disconnect();
  context_.tracker.Lost(address_, ticket);
}

void ShardWatcher::Disconnect() {
  if (primary_.connection) primary_.connection->Close();
  primary_.connection.reset();
}

}  // namespace keyway
