#include "proxy/topology/node_watcher.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/topology/link_name.h"
#include "common/topology/provision.h"
#include "common/topology/server_facts.h"
#include "common/topology/server_info.h"
#include "proxy/topology/control_connection.h"

namespace keyway {

bool NodeWatcher::Tick() {
  elapsed_ += kTick;
  if (visiting()) {
    if (elapsed_ < kPatience || !healthy()) return true;
    SetFailure(node.address.ToString() + ": it does not answer");
    context_.visited(*this, nullptr);
    return true;
  }
  const bool broken = connection_ && !connection_->is_open();
  if (healthy() ? due_ || broken : elapsed_ >= kRetryPeriod) Start();
  return visiting() || !healthy();
}

uint64_t NodeWatcher::Hurry() {
  due_ = true;
  const uint64_t goal = visits_ + (visiting() ? 2 : 1);
  if (!visiting() && healthy()) Start();
  return goal;
}

void NodeWatcher::Start() {
  due_ = false;
  elapsed_ = {};
  visit_ = Visit();
}

Task<> NodeWatcher::Visit() {
  std::optional<ClusterView> view;
  try {
    view = co_await Read();
    SetFailure("");
  } catch (const Error& error) {
    misconfigured_ = dynamic_cast<const UsageError*>(&error) != nullptr;
    connection_.reset();
    SetFailure(error.what());
  }
  ++visits_;
  elapsed_ = {};
  context_.visited(*this, view ? &*view : nullptr);
}

Task<ClusterView> NodeWatcher::Read() {
  const Access access = context_.config->access;
  if (std::exchange(stale_login_, false) || !connection_ || !connection_->is_open() ||
      connection_->address() != node.address) {
    prepared_ = false;
    named_epoch_ = context_.epoch;
    connection_ =
        co_await ConnectToNode(context_.loop, node.address, access, ControlName(named_epoch_));
  }
  if (std::exchange(named_epoch_, context_.epoch) != context_.epoch) {
    connection_->Try("HELLO", 2, "SETNAME", ControlName(named_epoch_));
  }
  ClusterView view = co_await ReadClusterView(*connection_);
  if (node.id.empty()) co_return view;
  if (view.self().id != node.id) throw Error(node.address.ToString() + " is another node now");
  // A replica does not get its primary's scripts.
  if (std::exchange(prepared_, view.self().is_primary()) || !prepared_) co_return view;
  facts_ = co_await ReadServerFacts(context_.loop, *connection_, access);
  const std::string databases = co_await ReadSetting(*connection_, "cluster-databases");
  facts_->databases = ParseNumber<int>(databases).value_or(1);
  context_.has_news = true;
  co_await LoadScripts(*connection_, context_.scripts.All());
  co_return co_await ReadClusterView(*connection_);
}

void NodeWatcher::SetFailure(const std::string& failure) {
  if (!node.id.empty() && failure.empty() != healthy()) {
    context_.has_news = true;
    if (healthy()) {
      spdlog::warn("cluster node is unavailable: {}", failure);
    } else {
      spdlog::info("cluster node {} is back", node.address.ToString());
    }
  }
  failure_ = failure;
}

}  // namespace keyway
