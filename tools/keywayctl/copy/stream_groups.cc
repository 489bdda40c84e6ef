#include "tools/keywayctl/copy/stream_groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "common/base/text.h"
#include "tools/keywayctl/copy/batch.h"

namespace keyway {
namespace {

constexpr size_t kPendingPerPage = 1000;
// XPENDING gives idle times, so two readings of one delivery time differ a little.
constexpr int64_t kDeliveryToleranceMs = 25;

struct Pending {
  StreamId id;
  std::string consumer;
  int64_t delivered_at = 0;
  int64_t deliveries = 0;
  bool owned = true;  // not so after XNACK
};

// Reads a group's pending entries in order, a page at a time.
class PendingReader {
 public:
  PendingReader(Connection& server, int database, std::string_view stream, std::string_view group)
      : server_(server), database_(database), stream_(stream), group_(group) {}

  // Afterwards `page` is empty only at the end.
  Task<> Fill() {
    if (!page.empty() || ended_) co_return;
    Batch request(database_);
    request.Add("TIME");
    request.Add("XPENDING", stream_, group_, start_, "+", kPendingPerPage);
    Replies replies = co_await request.Call(server_);
    const int64_t now = UnixMicroseconds(replies.DecodeNext()) / 1000;
    const Reply entries = replies.DecodeNext();
    for (const Reply& entry : entries.items) {
      const int64_t idle = entry[2].integer;
      page.push_back(
          {StreamId::Parse(entry[0].text), entry[1].text, now - idle, entry[3].integer, idle >= 0});
    }
    ended_ = page.size() < kPendingPerPage;
    if (!ended_) start_ = "(" + page.back().id.ToString();
  }

  bool needs_filling() const { return page.empty() && !ended_; }

  std::deque<Pending> page;

 private:
  Connection& server_;
  int database_;
  std::string_view stream_;
  std::string_view group_;
  std::string start_ = "-";
  bool ended_ = false;
};

// Adds what turns `have` into `want`, until one of them needs its next page.
bool AddDifference(PendingReader& want, PendingReader& have, const Ends& ends,
                   std::string_view stream, std::string_view group, Batch& changes) {
  while (!want.needs_filling() && !have.needs_filling() &&
         !(want.page.empty() && have.page.empty())) {
    if (want.page.empty() || (!have.page.empty() && have.page[0].id < want.page[0].id)) {
      changes.Add("XACK", stream, group, have.page[0].id.ToString());
      have.page.pop_front();
      continue;
    }
    const Pending& wanted = want.page[0];
    if (!wanted.owned) return false;
    const int64_t time = ends.OnTarget(wanted.delivered_at);
    bool same = false;
    if (!have.page.empty() && have.page[0].id == wanted.id) {
      const Pending& had = have.page[0];
      same = had.consumer == wanted.consumer && had.deliveries == wanted.deliveries &&
             std::abs(had.delivered_at - time) <= kDeliveryToleranceMs;
      have.page.pop_front();
    }
    if (!same) {
      changes.Add("XCLAIM", stream, group, wanted.consumer, 0, wanted.id.ToString(), "TIME", time,
                  "RETRYCOUNT", wanted.deliveries, "FORCE", "JUSTID");
    }
    want.page.pop_front();
  }
  return true;
}

std::set<std::string> Names(const Reply& list) {
  std::set<std::string> names;
  for (const Reply& item : list.items) names.insert(item.Field("name").text);
  return names;
}

}  // namespace

StreamId StreamId::Parse(std::string_view text) {
  const size_t dash = text.find('-');
  return {ParseNumber<uint64_t>(text.substr(0, dash)).value_or(0),
          ParseNumber<uint64_t>(text.substr(dash + 1)).value_or(0)};
}

std::string StreamId::ToString() const { return fmt::format("{}-{}", time, sequence); }

Task<> StreamGroups::Read() {
  Batch request(database_);
  request.Add("XINFO", "STREAM", name_);
  request.Add("XINFO", "GROUPS", name_);
  Replies replies = co_await request.Call(ends_.source);
  stream_ = replies.DecodeNext();
  groups_ = replies.DecodeNext();
}

uint64_t StreamGroups::items() const {
  uint64_t items = 0;
  for (const Reply& group : groups_.items) {
    items += 1 + group.Field("consumers").integer + group.Field("pending").integer;
  }
  return items;
}

bool StreamGroups::can_be_rebuilt() const { return stream_.Field("iids-tracked").integer == 0; }

Task<std::vector<StreamId>> StreamGroups::PendingIds() {
  std::vector<StreamId> ids;
  for (const Reply& group : groups_.items) {
    PendingReader reader(ends_.source, database_, name_, group.Field("name").text);
    const auto earlier = std::ssize(ids);
    while (reader.needs_filling()) {
      co_await reader.Fill();
      for (const Pending& entry : reader.page) ids.push_back(entry.id);
      reader.page.clear();
    }
    std::inplace_merge(ids.begin(), ids.begin() + earlier, ids.end());
    ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  }
  co_return ids;
}

Task<bool> StreamGroups::CopyGroups() {
  const Reply copied = co_await CallIn(ends_.target, database_, "XINFO", "GROUPS", copy_);
  const std::set<std::string> want = Names(groups_);
  const std::set<std::string> have = Names(copied);
  Batch changes(database_);
  for (const std::string& group : have) {
    if (!want.contains(group)) changes.Add("XGROUP", "DESTROY", copy_, group);
  }
  for (const std::string& group : want) {
    if (!have.contains(group)) changes.Add("XGROUP", "CREATE", copy_, group, "0");
  }
  if (!changes.empty()) co_await changes.Call(ends_.target);
  for (const std::string& group : want) {
    const bool exact = co_await CopyPending(group);
    if (!exact) co_return false;
    co_await CopyConsumers(group);
  }
  co_return true;
}

Task<> StreamGroups::CopyConsumers(std::string group) {
  Task<Reply> on_source = CallIn(ends_.source, database_, "XINFO", "CONSUMERS", name_, group);
  const Reply copied = co_await CallIn(ends_.target, database_, "XINFO", "CONSUMERS", copy_, group);
  const Reply original = co_await on_source;
  const std::set<std::string> want = Names(original);
  const std::set<std::string> have = Names(copied);
  Batch changes(database_);
  for (const std::string& consumer : have) {
    if (!want.contains(consumer)) changes.Add("XGROUP", "DELCONSUMER", copy_, group, consumer);
  }
  for (const std::string& consumer : want) {
    if (!have.contains(consumer)) changes.Add("XGROUP", "CREATECONSUMER", copy_, group, consumer);
  }
  if (!changes.empty()) co_await changes.Call(ends_.target);
}

// Changing only what differs spares pending entries that were deleted from the stream: XCLAIM
// would drop them.
Task<bool> StreamGroups::CopyPending(std::string group) {
  PendingReader want(ends_.source, database_, name_, group);
  PendingReader have(ends_.target, database_, copy_, group);
  while (want.needs_filling() || have.needs_filling()) {
    Task<> filled = want.Fill();
    co_await have.Fill();
    co_await filled;
    Batch changes(database_);
    if (!AddDifference(want, have, ends_, copy_, group, changes)) co_return false;
    if (changes.empty()) continue;
    Replies replies = co_await changes.Call(ends_.target);
    while (!replies.empty()) {
      if (replies.Next().starts_with("*0")) co_return false;  // nothing was claimed
    }
  }
  co_return true;
}

Task<> StreamGroups::CopyPositions() {
  Batch changes(database_);
  changes.Add("XSETID", copy_, stream_.Field("last-generated-id").text, "ENTRIESADDED",
              stream_.Field("entries-added").integer, "MAXDELETEDID",
              stream_.Field("max-deleted-entry-id").text);
  for (const Reply& group : groups_.items) {
    const Reply& read = group.Field("entries-read");
    changes.Add("XGROUP", "SETID", copy_, group.Field("name").text,
                group.Field("last-delivered-id").text, "ENTRIESREAD",
                read.is_nil() ? -1 : read.integer);
  }
  if (const Reply& duration = stream_.Field("idmp-duration"); !duration.is_nil()) {
    changes.Add("XCFGSET", copy_, "IDMP-DURATION", duration.integer, "IDMP-MAXSIZE",
                stream_.Field("idmp-maxsize").integer);
  }
  co_await changes.Call(ends_.target);
}

}  // namespace keyway
