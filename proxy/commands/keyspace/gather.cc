// Commands that read several keys and write at most one. When the keys lie apart, copies of the
// others are brought to one shard, under temporary names that last for one transaction, and that
// server works out the answer.

#include <map>
#include <set>

#include "proxy/commands/base/encoded.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/keyspace/distant_keys.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

// Which of a command's keys it writes.
enum class Writes { kNone, kFirst, kLast };

class Gathering {
 public:
  Gathering(const Call& call, Writes writes)
      : call_(call),
        links_(call.router().pool().Own(call.session.database(), call.session.protocol())),
        has_destination_(writes != Writes::kNone) {
    FindKeys(call.command, call.args, positions_);
    for (const uint32_t position : positions_) {
      keys_.push_back({call.args[position], call.session.database()});
    }
    home_ = writes == Writes::kLast ? keys_.back() : keys_.front();
  }

  // Slots may move while keys are fetched, and then more of them may have to be.
  Task<std::string> Run() {
    for (;;) {
      std::string failure = co_await AwaitKeys(call_, links_, keys_);
      if (!failure.empty()) co_return failure;
      if (Missing().empty()) co_return co_await Compute();
      failure = co_await FetchSmallKeys();
      if (failure.empty() && !Missing().empty()) failure = co_await FetchLargeKeys();
      if (!failure.empty()) co_return failure;
    }
  }

 private:
  // The keys that are neither at home nor fetched, each once.
  Keys Missing() const {
    Keys missing;
    std::set<std::string_view> seen;
    for (const Key& key : keys_) {
      if (payloads_.contains(key.name) || AreTogether(call_.topology(), key, home_)) continue;
      if (seen.insert(key.name).second) missing.push_back(key);
    }
    return missing;
  }

  // Measures the others. With no destination, the largest of those is the one that stays put.
  Task<std::string> FetchSmallKeys() {
    const bool may_choose = !has_destination_ && payloads_.empty();
    const Keys keys = may_choose ? keys_ : Missing();
    std::vector<Task<Parcel>> answers;
    for (const Key& key : keys) {
      const bool at_home = AreTogether(call_.topology(), key, home_);
      answers.push_back(FetchKey(call_, key, at_home ? 0 : FreeAllowance(call_) / keys.size()));
    }
    auto key = keys.begin();
    for (Task<Parcel>& answer : answers) {
      Parcel parcel = co_await answer;
      if (!parcel.failure.empty()) co_return parcel.failure;
      sizes_[key->name] = parcel.bytes;
      if (parcel.payload && !AreTogether(call_.topology(), *key, home_)) {
        Keep(*key, std::move(*parcel.payload));
      }
      ++key;
    }
    if (may_choose && !Missing().empty()) {
      home_ = std::ranges::max(keys, {}, [this](const Key& each) { return sizes_[each.name]; });
    }
    co_return "";
  }

  Task<std::string> FetchLargeKeys() {
    const Keys keys = Missing();
    size_t bytes = fetched_bytes_;
    for (const Key& key : keys) bytes += sizes_[key.name];
    const std::string refusal = co_await cargo_.Reserve(bytes);
    if (!refusal.empty()) co_return refusal;
    std::vector<Task<std::string>> answers;
    for (const Key& key : keys) {
      answers.push_back(AskAbout(call_, key, resp::Encode("DUMP", key.name)));
    }
    auto key = keys.begin();
    for (Task<std::string>& answer : answers) {
      const std::string reply = co_await answer;
      if (IsError(reply)) co_return reply;
      Keep(*key++, Reply::Decode(reply).text);
    }
    co_return CheckCarriedBytes(call_, fetched_bytes_);
  }

  void Keep(const Key& key, std::string payload) {
    fetched_bytes_ += payload.size();
    payloads_[key.name] = std::move(payload);
  }

  // A RESTORE that fails does not stop its transaction. So each one replaces a stream, which none
  // of these commands accepts: it cannot take a key that failed to arrive for an empty one.
  Task<std::string> Compute() {
    if (payloads_.empty()) {
      co_return co_await SendCleared(call_, links_, home_, std::string(call_.wire.bytes));
    }
    const std::string prefix = std::string(kReservedPrefix) +
                               "__:gather:" + TagFor(home_.SlotIn(call_.topology())) + RandomHex(8);
    std::map<std::string_view, std::string> aliases;
    MultiBlock block;
    std::vector<std::string_view> restored;
    for (auto& fetched : payloads_) {
      const std::string name = prefix + std::to_string(aliases.size());
      const std::string& alias = aliases[fetched.first] = name;
      if (fetched.second.empty()) continue;
      restored.emplace_back(alias);
      block.Add(resp::Encode("XADD", alias, "*", "", ""));
      block.Add(resp::Encode("RESTORE", alias, 0, std::exchange(fetched.second, ""), "REPLACE"));
    }
    std::vector<std::string_view> args(call_.args.begin(), call_.args.end());
    for (const uint32_t position : positions_) {
      const auto alias = aliases.find(args[position]);
      if (alias != aliases.end()) args[position] = alias->second;
    }
    const size_t answer = block.commands();
    block.Add(resp::Encode(args));
    if (!restored.empty()) block.Add(resp::Encode("UNLINK", restored));
    const std::string replies =
        co_await SendCleared(call_, links_, home_, block.Take(), block.replies());
    const std::vector<std::string_view> results = MultiBlock::Results(replies);
    const auto failure = std::ranges::find_if(results, IsError);
    co_return std::string(failure != results.end() ? *failure : results[answer]);
  }

  const Call& call_;
  const std::shared_ptr<LinkSet> links_;
  const bool has_destination_;
  std::vector<uint32_t> positions_;
  Keys keys_;
  Key home_;                                          // the command runs where this is
  std::map<std::string_view, std::string> payloads_;  // "" for a key that does not exist
  std::map<std::string_view, size_t> sizes_;  // of those that were too large to fetch at once
  size_t fetched_bytes_ = 0;
  Cargo cargo_{call_};
};

template <Writes kWrites>
Task<std::string> GatherAndRun(const Call& call) {
  Gathering gathering(call, kWrites);
  co_return co_await gathering.Run();
}

template <Writes kWrites>
Outcome Gather(const Call& call) {
  const Placement placement = call.Place();
  if (!placement.crosses_slots() || placement.has_patterns()) return Forward(call);
  return RunThisErrand(call, GatherAndRun<kWrites>);
}

constexpr std::string_view kNote =
    "Across slots it is gathered, so it is not a snapshot, and `limits.gather_bytes` applies. "
    "Inside MULTI its keys must share a slot.";
constexpr std::string_view kSortNote =
    "The keys that BY and GET patterns name must be in the sorted key's slot, through a hash tag "
    "before the `*` or a pin; a Redis 7.0 cluster takes no patterns at all. With no patterns, "
    "STORE to another slot is gathered.";

template <Writes kWrites>
constexpr Rule Gathered(std::string_view name, KeyFinder find_keys = nullptr) {
  return {.name = name, .way = Gather<kWrites>, .note = kNote, .find_keys = find_keys};
}

constexpr std::array kGatherRules = {
    Gathered<Writes::kNone>("lcs"),
    Gathered<Writes::kNone>("pfcount"),
    Gathered<Writes::kNone>("sdiff"),
    Gathered<Writes::kNone>("sinter"),
    Gathered<Writes::kNone>("sintercard"),
    Gathered<Writes::kNone>("sunion"),
    Gathered<Writes::kNone>("zdiff"),
    Gathered<Writes::kNone>("zinter"),
    Gathered<Writes::kNone>("zintercard"),
    Gathered<Writes::kNone>("zunion"),
    Gathered<Writes::kFirst>("bitop"),
    Gathered<Writes::kFirst>("geosearchstore"),
    Gathered<Writes::kFirst>("pfmerge"),
    Gathered<Writes::kFirst>("sdiffstore"),
    Gathered<Writes::kFirst>("sinterstore"),
    Gathered<Writes::kFirst>("sunionstore"),
    Gathered<Writes::kFirst>("zdiffstore"),
    Gathered<Writes::kFirst>("zinterstore"),
    Gathered<Writes::kFirst>("zrangestore"),
    Gathered<Writes::kFirst>("zunionstore"),
    Gathered<Writes::kLast>("georadius", FindGeoRadiusKeys),
    Gathered<Writes::kLast>("georadiusbymember", FindGeoRadiusKeys),
    Rule{.name = "sort",
         .way = Gather<Writes::kLast>,
         .note = kSortNote,
         .find_keys = FindSortKeys,
         .place = PlaceSort},
    Rule{.name = "sort_ro",
         .way = Forward,
         .note = kSortNote,
         .checked_by_shard = true,
         .find_keys = FindSortKeys,
         .place = PlaceSort},
};

}  // namespace

Rules GatherRules() { return kGatherRules; }

}  // namespace keyway
