#include "proxy/commands/base/keys.h"

#include "common/base/text.h"
#include "common/resp/encode.h"

namespace keyway {
namespace {

// Returns the position where the spec's keys begin, or 0.
int64_t Begin(const KeySpec& spec, Args args) {
  if (spec.keyword.empty()) return spec.start;
  const auto size = static_cast<int64_t>(args.size());
  const int direction = spec.start > 0 ? 1 : -1;
  for (int64_t i = direction > 0 ? spec.start : size + spec.start; i > 0 && i < size;
       i += direction) {
    if (IsWord(args[i], spec.keyword)) return i + 1;
  }
  return 0;
}

void FindBySpec(const KeySpec& spec, Args args, std::vector<uint32_t>& positions) {
  const auto size = static_cast<int64_t>(args.size());
  int64_t first = Begin(spec, args);
  if (first == 0) return;
  int64_t last = 0;
  if (spec.counted) {
    if (first + spec.count_at >= size) return;
    const int64_t count = ParseRedisInteger(args[first + spec.count_at]).value_or(0);
    if (count <= 0 || count > size) return;
    first += spec.first;
    last = first + (count - 1) * spec.step;
  } else if (spec.last >= 0) {
    last = first + spec.last;
  } else {
    last = spec.share > 1 ? first + (size - first) / spec.share + spec.last : size + spec.last;
  }
  if (last >= size) return;
  for (int64_t i = first; i <= last; i += spec.step) positions.push_back(i);
}

// The positions of the values of a SORT option, such as "get".
std::vector<uint32_t> FindSortOption(Args args, std::string_view option) {
  std::vector<uint32_t> values;
  for (uint32_t i = 2; i + 1 < args.size(); ++i) {
    if (IsWord(args[i], option)) values.push_back(i + 1);
    if (IsWord(args[i], "limit")) {
      i += 2;
    } else if (IsWord(args[i], "by") || IsWord(args[i], "get") || IsWord(args[i], "store")) {
      ++i;
    }
  }
  return values;
}

}  // namespace

void FindKeys(const Command& command, Args args, std::vector<uint32_t>& positions) {
  if (command.rule->find_keys != nullptr) return command.rule->find_keys(args, positions);
  for (const KeySpec& spec : command.keys) FindBySpec(spec, args, positions);
}

// Of several STORE and STOREDIST options, the last one counts.
void FindGeoRadiusKeys(Args args, std::vector<uint32_t>& positions) {
  positions.push_back(1);
  uint32_t store = 0;
  for (uint32_t i = IsWord(args[0], "georadius") ? 6 : 5; i + 1 < args.size(); ++i) {
    if (IsWord(args[i], "store") || IsWord(args[i], "storedist")) store = ++i;
  }
  if (store != 0) positions.push_back(store);
}

// A group or a consumer may be named like an option, so the options are read in order.
uint32_t FindStreamOption(Args args, std::string_view option) {
  uint32_t found = 0;
  for (uint32_t i = 1; i + 1 < args.size();) {
    if (IsWord(args[i], option)) found = i;
    if (IsWord(args[i], "streams")) break;
    i += IsWord(args[i], "group") ? 3 : IsWord(args[i], "noack") ? 1 : 2;
  }
  return found;
}

void FindStreamReadKeys(Args args, std::vector<uint32_t>& positions) {
  const uint32_t first = FindStreamOption(args, "streams") + 1;
  const size_t rest = args.size() - first;
  if (first == 1 || rest % 2 != 0) return;
  for (uint32_t i = 0; i < rest / 2; ++i) positions.push_back(first + i);
}

void FindSortKeys(Args args, std::vector<uint32_t>& positions) {
  positions.push_back(1);
  const std::vector<uint32_t> stores = FindSortOption(args, "store");
  if (!stores.empty() && IsWord(args[0], "sort")) positions.push_back(stores.back());
}

// A pattern with no `*` names no key.
void PlaceSort(Args args, int database, Placement& placement) {
  std::vector<uint32_t> keys;
  FindSortKeys(args, keys);
  for (const uint32_t key : keys) placement.Add(args[key], database);
  for (const std::string_view option : {"by", "get"}) {
    for (const uint32_t i : FindSortOption(args, option)) {
      if (args[i].find('*') != std::string_view::npos) placement.AddPattern(args[i], database);
    }
  }
}

// Only the text before the `*` can settle the slot, since what replaces that may hold braces.
void Placement::AddPattern(std::string_view pattern, int database) {
  has_patterns_ = true;
  const std::string_view start = pattern.substr(0, pattern.find('*'));
  const auto pin = std::ranges::find_if(pins_.list, [&](const Pin& candidate) {
    return candidate.Matches(start, database) ||
           (!candidate.database && candidate.prefix.starts_with(start));
  });
  const bool settled =
      pin != pins_.list.end() ? pin->Matches(start, database) : HashedPart(start) != start;
  if (settled) {
    Add(pattern, database);
  } else if (!stray_) {
    stray_ = pattern;
  }
}

std::string Placement::CrossSlotError() const {
  return resp::ErrorReply("CROSSSLOT Keys in request don't hash to the same slot: '" +
                          Printable(first_) + "' and '" + Printable(stray_.value_or("")) +
                          "'. Give them one {hash tag}, pin their prefix or database (keywayctl "
                          "pin), or for MULTI and RENAME set cross_slot: split");
}

std::optional<Slot> PinnedSlot(const Pins& pins, int database) {
  for (const Pin& pin : pins.list) {
    if (pin.database == database) return pin.slot;
  }
  return std::nullopt;
}

}  // namespace keyway
