#include "tools/keywayctl/copy/passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>

#include "common/base/text.h"
#include "tools/keywayctl/copy/stream_groups.h"

namespace keyway {
namespace {

constexpr size_t kBatchesInFlight = 6;
constexpr size_t kKeysPerBatch = 256;
// A big key that was overtaken by writes this often waits for a hold of writes.
constexpr int kMaxLiveAttempts = 3;

// Rough costs on ordinary hardware. They only size holds.
constexpr Microseconds kKeyCost{12};
constexpr Microseconds kGroupItemCost{4};
constexpr Microseconds kGroupsCost{1000};
constexpr uint64_t kBytesPerMicrosecond = 100;
constexpr Microseconds kTooLong = std::chrono::hours(1);
// A server stalls noticeably over a payload of this size.
constexpr uint64_t kNoticeableBytes = 8 << 20;

Microseconds CostOf(uint64_t bytes) {
  return kKeyCost + Microseconds(bytes / kBytesPerMicrosecond);
}

Microseconds CostOfGroups(uint64_t items) {
  return kGroupsCost + kGroupItemCost * static_cast<int64_t>(items);
}

// Work taken from the backlog. It goes back there if the pass is cancelled.
struct Loan {
  ~Loan() {
    for (const WrittenKey& key : written) backlog.Written(key.name);
    for (const CopiedStream& stream : streams) backlog.Written(stream.name);
  }

  Backlog& backlog;
  std::vector<WrittenKey> written;
  std::vector<CopiedStream> streams;
};

}  // namespace

Passes::Passes(Loop& loop, Ends& ends, Backlog& backlog, Watch& watch, const Pins& pins,
               const MoveOptions& options, Progress& progress)
    : ends_(ends),
      backlog_(backlog),
      watch_(watch),
      pins_(pins),
      options_(options),
      progress_(progress),
      throttle_(loop, options) {
  backlog_.set_cost_per_key(kKeyCost);
}

Task<> Passes::Scan(SlotSet slots, Traffic traffic, bool is_first) {
  const bool live = traffic == Traffic::kLive;
  const Pace pace{live ? &throttle_ : nullptr, is_first ? &progress_ : nullptr};
  const Reply keyspace = co_await ends_.source.Call("INFO", "keyspace");
  KeyScanner scanner(ends_.source, InSlots(slots, pins_));
  Window window;
  while (true) {
    std::optional<KeyBatch> batch = co_await scanner.Next();
    if (!batch) break;
    const std::string_view counts = InfoField(keyspace.text, fmt::format("db{}", batch->database));
    const Hints hints{.none_expire = PairField(counts, "expires", ',') == "0"};
    co_await Start(window, std::move(*batch), hints, pace);
    if (live && backlog_.written_bytes() > Backlog::kMaxWrittenBytes / 2) {
      co_await window.Shrink(0);
      co_await Recopy(slots, traffic, Microseconds::max());
    }
  }
  co_await window.Shrink(0);
  for (const BigKey& key : window.big) {
    if (live) {
      backlog_.Written(key.name);
    } else {
      co_await CopyBig(key, traffic);
    }
  }
}

// Small keys are not throttled here: the clients set their rate, and a copy that falls behind them
// would never end.
Task<> Passes::Recopy(SlotSet slots, Traffic traffic, Microseconds brief) {
  unfinished_ &= ~slots;
  Loan loan{backlog_, backlog_.TakeWritten(slots, traffic != Traffic::kLive)};
  if (traffic == Traffic::kOnlyReads || traffic == Traffic::kHeld) {
    loan.streams = backlog_.TakeStreams(slots);
  }
  Window window;
  co_await StartWritten(window, loan.written);
  co_await StartStreams(window, loan.streams, brief);
  co_await window.Shrink(0);
  if (loan.streams.empty() && !loan.written.empty()) {
    const auto other_databases = std::max<int64_t>(0, std::ssize(ends_.databases) - 1);
    backlog_.set_cost_per_key(CostOf(window.bytes / loan.written.size()) +
                              kKeyCost * other_databases / 2);
  }
  for (const BigKey& key : window.big) co_await CopyBig(key, traffic);
  loan.written.clear();
  loan.streams.clear();
}

Task<> Passes::Window::Shrink(size_t size) {
  while (tasks.size() > size) {
    Task<> oldest = std::move(tasks.front());
    tasks.pop_front();
    co_await oldest;
  }
}

Task<> Passes::Start(Window& window, KeyBatch batch, Hints hints, Pace pace) {
  Checkpoint();
  if (batch.keys.empty()) co_return;
  if (hints.digests.empty()) census_.Add(batch);  // streams with a digest are in it already
  window.tasks.push_back(CopyBatch(window, std::move(batch), std::move(hints), std::move(pace)));
  co_await window.Shrink(kBatchesInFlight);
}

Task<> Passes::CopyBatch(Window& window, KeyBatch batch, Hints hints, Pace pace) {
  const int database = batch.database;
  const auto keys = std::ssize(batch.keys);
  SmallKeysResult result = co_await CopySmallKeys(ends_, std::move(batch), std::move(hints), pace);
  if (pace.progress != nullptr) progress_.Copied(keys, 0);
  window.bytes += result.bytes;
  window.big.insert(window.big.end(), result.big.begin(), result.big.end());
  for (SmallStream& stream : result.streams) {
    backlog_.Add({database, std::move(stream.name), false, stream.digest, CostOf(stream.bytes)});
  }
}

// The databases are listed after the names were taken, so none that they were written in is missed.
Task<> Passes::StartWritten(Window& window, const std::vector<WrittenKey>& written) {
  if (written.empty()) co_return;
  const KeyCounts in_use = co_await CountKeys(ends_.source);
  std::set<int> databases = ends_.databases;
  for (const auto& [database, count] : in_use) databases.insert(database);
  const Hints no_hints;
  const Pace unpaced;
  for (const int database : databases) {
    for (auto key = written.begin(); key != written.end();) {
      KeyBatch batch{.database = database};
      for (; key != written.end() && batch.keys.size() < kKeysPerBatch; ++key) {
        if (pins_.SlotOf(key->name, database) == key->slot) batch.keys.push_back(key->name);
      }
      co_await Start(window, std::move(batch), no_hints, unpaced);
    }
  }
}

Task<> Passes::StartStreams(Window& window, std::vector<CopiedStream>& streams,
                            Microseconds brief) {
  std::ranges::stable_sort(streams, {}, &CopiedStream::database);
  const Pace unpaced;
  for (auto stream = streams.begin(); stream != streams.end();) {
    KeyBatch batch{.database = stream->database};
    Hints hints;
    for (; stream != streams.end() && stream->database == batch.database &&
           batch.keys.size() < kKeysPerBatch;
         ++stream) {
      if (stream->in_pieces) {
        window.tasks.push_back(CopyGroups(window, *stream, brief));
        co_await window.Shrink(kBatchesInFlight);
      } else {
        batch.keys.push_back(stream->name);
        hints.digests.push_back(stream->digest);
      }
    }
    co_await Start(window, std::move(batch), std::move(hints), unpaced);
  }
}

// The stream's entries have not changed, or it would have been among the written keys.
Task<> Passes::CopyGroups(Window& window, CopiedStream stream, Microseconds brief) {
  StreamGroups groups(ends_, stream.database, stream.name, stream.name);
  bool exact = false;
  try {
    co_await groups.Read();
    stream.cost = CostOfGroups(groups.items());
    if (stream.cost > brief) {
      unfinished_.set(pins_.SlotOf(stream.name, stream.database));
      backlog_.Add(std::move(stream));
      co_return;
    }
    if (groups.can_be_rebuilt()) exact = co_await groups.CopyGroups();
    if (exact) co_await groups.CopyPositions();
  } catch (const ServerError&) {
    exact = false;  // it has just expired, or else the whole copy will meet the error again
  }
  if (exact) {
    backlog_.Add(std::move(stream));
  } else {
    window.big.push_back({stream.database, stream.name});
  }
}

Task<> Passes::CopyBig(BigKey key, Traffic traffic) {
  const KeyId id(key.database, key.name);
  int& live_attempts = big_keys_[id];
  if (traffic == Traffic::kSettled) {
    if (expiring_fields_.contains(id)) co_return;  // the same fields expire on the target
    throw Error(
        fmt::format("the key \"{}\" on {} changed while its writes were held; stop the "
                    "clients that write to it around the proxy",
                    Printable(key.name), ends_.source.address().ToString()));
  }
  const bool live = traffic == Traffic::kLive;
  if (traffic == Traffic::kHeld || (live && ++live_attempts > kMaxLiveAttempts)) {
    Leave(key);
    co_return;
  }
  Pace pace{live ? &throttle_ : nullptr, &progress_};
  pace.give_up = [this, live, &key] {
    Checkpoint();
    return live && backlog_.IsWritten(key.name, key.database);
  };
  std::exception_ptr failure;
  try {
    const BigKeyResult result = co_await CopyBigKey(ends_, key, pace);
    Record(key, result);
    co_return;
  } catch (const ServerError&) {
    failure = std::current_exception();
  }
  // Errors are to be expected while clients change the key. Otherwise it can only have expired.
  if (!live) {
    const Reply exists = co_await CallIn(ends_.source, key.database, "EXISTS", key.name);
    if (exists.integer != 0) std::rethrow_exception(failure);
  }
  Leave(key);
}

void Passes::Record(const BigKey& key, const BigKeyResult& result) {
  if (result.given_up) return Leave(key);
  if (result.has_expiring_fields) expiring_fields_.emplace(key.database, key.name);
  if (!result.in_pieces && result.bytes > kNoticeableBytes) {
    progress_.Warn(fmt::format("the key \"{}\" could only be copied in one piece, of {} MiB",
                               Printable(key.name), result.bytes >> 20));
  }
  if (!result.is_stream) return;
  const Microseconds cost = result.in_pieces ? CostOfGroups(result.group_items) : kTooLong;
  backlog_.Add({key.database, key.name, result.in_pieces, 0, cost});
}

void Passes::Leave(const BigKey& key) {
  backlog_.Written(key.name);
  unfinished_.set(pins_.SlotOf(key.name, key.database));
}

void Passes::Checkpoint() const {
  options_.stop.ThrowIfRequested();
  watch_.ThrowIfVoided();
}

}  // namespace keyway
