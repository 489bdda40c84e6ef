#include "tools/keywayctl/copy/watch.h"

#include "common/base/text.h"
#include "common/topology/server_info.h"
#include "common/topology/topology.h"
#include "tools/keywayctl/copy/copier.h"

namespace keyway {
namespace {

// One address may lead to two processes, while a provider repoints it.
Task<> RequireSameServer(Connection& one, Connection& other) {
  Future<Reply> asked = one.Call("INFO", "server");
  const Reply second = co_await other.Call("INFO", "server");
  const Reply first = co_await asked;
  if (InfoField(first.text, "run_id") != InfoField(second.text, "run_id")) {
    throw CopyVoided(one.address().ToString() + " now leads to another server");
  }
}

bool IsFlush(const Reply& push) { return push[0].text == "invalidate" && push[1].is_nil(); }

}  // namespace

Watch::Watch(Ends& ends, Backlog& backlog, std::unique_ptr<Connection> source,
             std::unique_ptr<Connection> target)
    : ends_(ends), backlog_(backlog), source_(std::move(source)), target_(std::move(target)) {
  source_->OnPush([this](const Reply& push) { OnSourcePush(push); });
  target_->OnPush([this](const Reply& push) {
    if (IsFlush(push)) Void(*target_, "was flushed");
  });
}

Task<> Watch::Start() {
  co_await RequireSameServer(ends_.source, *source_);
  co_await RequireSameServer(ends_.target, *target_);
  // With NOLOOP the source would drop some of other clients' writes too.
  co_await source_->Call("CLIENT", "TRACKING", "ON", "BCAST");
  co_await Subscribe();
  // It opts in to no key, so it hears only of flushes.
  co_await target_->Call("CLIENT", "TRACKING", "ON", "OPTIN");
  const Reply stats = co_await target_->Call("INFO", "stats");
  evictions_ = InfoNumber(stats.text, "evicted_keys");
  started_ = true;
}

// A full Redis 8 refuses SUBSCRIBE. It refuses BITFIELD too, which is what the channel tells of, so
// nothing is missed for as long as none has run.
Task<> Watch::Subscribe() {
  const Reply answer = co_await source_->Try("SUBSCRIBE", kUntrackedChannel);
  subscribed_ = !answer.is_error();
  if (subscribed_ && !bitfield_calls_) co_return;
  if (!subscribed_ && !answer.text.starts_with("OOM ")) {
    throw ServerError(source_->address(), answer.text);
  }
  const Reply stats = co_await source_->Call("INFO", "commandstats");
  const std::string_view count = PairField(InfoField(stats.text, "cmdstat_bitfield"), "calls", ',');
  const int64_t calls = ParseNumber(count).value_or(0);
  if (bitfield_calls_.value_or(calls) != calls) Void(*source_, "ran BITFIELD unwatched");
  bitfield_calls_ = calls;
}

void Watch::Stop() {
  started_ = false;
  source_->Close();
  target_->Close();
}

// The source sends invalidations after the replies of the same pass of its loop, so they may come
// after the first PONG, but not after the second.
Task<> Watch::Drain() {
  if (!subscribed_) co_await Subscribe();
  co_await source_->Call("PING");
  co_await source_->Call("PING");
  ThrowIfVoided();
}

Task<> Watch::VerifyTarget() {
  co_await InspectTarget();
  ThrowIfVoided();
}

Task<> Watch::InspectTarget() {
  const Reply info = co_await target_->Call("INFO", "stats", "replication");
  if (InfoNumber(info.text, "evicted_keys") != evictions_) Void(*target_, "evicted keys");
  if (InfoField(info.text, "role") != "master") Void(*target_, "became a replica");
}

void Watch::ThrowIfVoided() const {
  if (!voided_.empty()) throw CopyVoided(voided_);
  for (const Connection* connection : {source_.get(), target_.get()}) {
    if (connection->is_open()) continue;
    throw CopyVoided("lost the connection to " + connection->address().ToString());
  }
}

// Failures are dropped here: the next step meets them again.
void Watch::Poll() {
  for (Connection* connection : {source_.get(), target_.get(), &ends_.source}) {
    connection->Try("PING");
  }
  if (!ends_.uploading) ends_.target.Try("PING");
  if (started_ && !inspection_.running()) inspection_ = InspectTarget();
}

void Watch::OnSourcePush(const Reply& push) {
  if (IsFlush(push)) return Void(*source_, "was flushed");
  if (push[0].text == "message") return backlog_.Untracked(push[2].text);
  for (const Reply& key : push[1].items) backlog_.Written(key.text);
}

void Watch::Void(const Connection& server, std::string_view what) {
  if (!voided_.empty()) return;
  voided_ = server.address().ToString() + " " + std::string(what) + " during the copy";
}

}  // namespace keyway
