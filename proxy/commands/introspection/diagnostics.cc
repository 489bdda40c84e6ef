// SLOWLOG, LATENCY and MEMORY: every shard is asked, and the answers are merged.

#include <fmt/format.h>

#include <map>

#include "proxy/commands/base/encoded.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/every_shard.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

using MergeReports = std::string (*)(const Call& call, const Survey& survey);

template <MergeReports kMerge>
Task<std::string> AskAndMerge(const Call& call) {
  const Survey survey = co_await AskEveryShard(call, Touches::kNoKeys);
  co_return survey.error().empty() ? kMerge(call, survey) : std::string(survey.error());
}

// The elements of all shards' arrays, by the integer that each has at `position`.
std::vector<std::string_view> SortEntries(const Survey& survey, size_t position,
                                          bool descending = false) {
  std::multimap<int64_t, std::string_view> sorted;
  for (const ShardReply& answer : survey.replies) {
    for (const std::string_view entry : Elements(answer.reply)) {
      const int64_t number = Reply::Decode(entry)[position].integer;
      sorted.emplace(descending ? -number : number, entry);
    }
  }
  std::vector<std::string_view> entries;
  for (const auto& entry : sorted) entries.push_back(entry.second);
  return entries;
}

std::string MergeLogs(const Call& call, const Survey& survey) {
  constexpr int64_t kDefaultCount = 10;
  constexpr size_t kTime = 1;
  std::vector<std::string_view> entries = SortEntries(survey, kTime, true);
  std::erase_if(entries,
                [](std::string_view entry) { return entry.find(kReservedPrefix) != entry.npos; });
  const int64_t count =
      call.args.size() > 2 ? ParseNumber(call.args[2]).value_or(0) : kDefaultCount;
  if (count >= 0 && count < std::ssize(entries)) entries.resize(count);
  return ArrayOf(entries);
}

std::string MergeHistories(const Call& /*call*/, const Survey& survey) {
  return ArrayOf(SortEntries(survey, 0));
}

// An entry is an event's name, time, latest duration and longest duration, and perhaps more.
std::string MergeLatest(const Call& /*call*/, const Survey& survey) {
  constexpr size_t kTime = 1;
  constexpr size_t kLongest = 3;
  std::map<std::string_view, std::vector<std::string_view>> events;
  for (const std::string_view entry : SortEntries(survey, kTime)) {
    std::vector<std::string_view> later = Elements(entry);
    std::vector<std::string_view>& known = events[later[0]];
    if (!known.empty() &&
        Reply::Decode(known[kLongest]).integer > Reply::Decode(later[kLongest]).integer) {
      later[kLongest] = known[kLongest];
    }
    known = std::move(later);
  }
  std::string reply = resp::ArrayHeader(events.size());
  for (const auto& event : events) reply += ArrayOf(event.second);
  return reply;
}

// The servers give each bucket's count together with those of all smaller buckets.
std::string MergeHistograms(const Call& call, const Survey& survey) {
  std::map<std::string, std::map<int64_t, int64_t>> commands;
  for (const ShardReply& answer : survey.replies) {
    const Reply all = Reply::Decode(answer.reply);
    for (size_t i = 0; i + 1 < all.items.size(); i += 2) {
      const std::vector<Reply>& buckets = all[i + 1].Field("histogram_usec").items;
      for (size_t j = 0; j + 1 < buckets.size(); j += 2) {
        const int64_t smaller = j > 0 ? buckets[j - 1].integer : 0;
        commands[all[i].text][buckets[j].integer] += buckets[j + 1].integer - smaller;
      }
    }
  }
  const Protocol protocol = call.session.protocol();
  std::string reply = resp::MapHeader(protocol, commands.size());
  for (const auto& [name, buckets] : commands) {
    int64_t calls = 0;
    std::string histogram = resp::MapHeader(protocol, buckets.size());
    for (const auto& [bound, count] : buckets) {
      histogram += resp::Integer(bound) + resp::Integer(calls += count);
    }
    reply += resp::Bulk(name) + resp::MapHeader(protocol, 2) + resp::Bulk("calls") +
             resp::Integer(calls) + resp::Bulk("histogram_usec") + histogram;
  }
  return reply;
}

// Integers are summed, fractions averaged, and maps merged name by name.
std::string MergeFigures(Protocol protocol, const std::vector<std::string_view>& values) {
  const Reply first = Reply::Decode(values[0]);
  if (first.kind == Reply::Kind::kArray) {
    std::vector<std::string_view> names;
    std::map<std::string_view, std::vector<std::string_view>> fields;
    for (const std::string_view value : values) {
      const std::vector<std::string_view> pairs = Elements(value);
      for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
        if (!fields.contains(pairs[i])) names.push_back(pairs[i]);
        fields[pairs[i]].push_back(pairs[i + 1]);
      }
    }
    std::string map = resp::MapHeader(protocol, names.size());
    for (const std::string_view name : names) {
      const std::string merged = MergeFigures(protocol, fields[name]);
      const int64_t divisor = name.ends_with("-per-key\r\n") ? std::ssize(fields[name]) : 1;
      map += name;
      map += divisor > 1 ? resp::Integer(Reply::Decode(merged).integer / divisor) : merged;
    }
    return map;
  }
  int64_t sum = 0;
  double mean = 0;
  for (const std::string_view value : values) {
    const Reply figure = Reply::Decode(value);
    sum += figure.integer;
    mean += ParseNumber<double>(figure.text).value_or(0) / static_cast<double>(values.size());
  }
  if (first.kind == Reply::Kind::kInteger) return resp::Integer(sum);
  return protocol == Protocol::kResp3 ? fmt::format(",{}\r\n", mean)
                                      : resp::Bulk(fmt::to_string(mean));
}

std::string MergeMemoryStats(const Call& call, const Survey& survey) {
  std::vector<std::string_view> maps;
  for (const ShardReply& answer : survey.replies) maps.emplace_back(answer.reply);
  return MergeFigures(call.session.protocol(), maps);
}

// For prose. One shard may have nothing to tell, which it does with an error.
Task<std::string> JoinReports(const Call& call) {
  const Survey survey = co_await AskEveryShard(call, Touches::kNoKeys);
  if (std::ranges::all_of(survey.replies, IsError, &ShardReply::reply)) {
    co_return std::string(survey.error());
  }
  std::string text;
  for (const ShardReply& answer : survey.replies) {
    text += fmt::format("# Shard {}\n{}\n", survey.topology->Find(answer.shard)->name,
                        Reply::Decode(answer.reply).text);
  }
  co_return resp::Text(call.session.protocol(), text);
}

constexpr Rule OnEveryShard(std::string_view name, Errand errand, std::string_view note) {
  return {name, RunErrand, errand, InMulti::kAside, note};
}

constexpr std::string_view kLogNote =
    "Merges the shards' entries, newest first. Ids may repeat, and the client shown is Keyway's "
    "link.";
constexpr std::string_view kMerged = "Merges the shards' answers.";
constexpr std::string_view kJoined = "Gives each shard's report in turn.";
constexpr std::string_view kEveryShard = "Runs on every shard.";

constexpr std::array kDiagnosticRules = {
    OnEveryShard("slowlog|get", AskAndMerge<MergeLogs>, kLogNote),
    OnEveryShard("slowlog|len", SumOverShards, kMerged),
    OnEveryShard("slowlog|reset", ChangeEveryShard, kEveryShard),
    OnEveryShard("commandlog|get", AskAndMerge<MergeLogs>, kLogNote),
    OnEveryShard("commandlog|len", SumOverShards, kMerged),
    OnEveryShard("commandlog|reset", ChangeEveryShard, kEveryShard),
    OnEveryShard("latency|latest", AskAndMerge<MergeLatest>, kMerged),
    OnEveryShard("latency|history", AskAndMerge<MergeHistories>, kMerged),
    OnEveryShard("latency|histogram", AskAndMerge<MergeHistograms>, kMerged),
    OnEveryShard("latency|reset", SumOverShards, kEveryShard),
    OnEveryShard("latency|doctor", JoinReports, kJoined),
    OnEveryShard("latency|graph", JoinReports, kJoined),
    OnEveryShard("memory|stats", AskAndMerge<MergeMemoryStats>, kMerged),
    OnEveryShard("memory|purge", ChangeEveryShard, kEveryShard),
    OnEveryShard("memory|doctor", JoinReports, kJoined),
    OnEveryShard("memory|malloc-stats", JoinReports, kJoined),
};

}  // namespace

Rules DiagnosticRules() { return kDiagnosticRules; }

}  // namespace keyway
