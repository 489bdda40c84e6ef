// The stored map to and from JSON.

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <map>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/topology/stored_map.h"

namespace keyway {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 8;
constexpr size_t kIdDigits = 16;
constexpr size_t kMaxSteps = kSlotCount;
// Counters stay exact in any JSON reader.
constexpr uint64_t kMaxCounter = uint64_t{1} << 53;

void Expect(bool holds, std::string_view fault) {
  if (!holds) throw Error("the map is damaged: " + std::string(fault));
}

// JSON cannot carry arbitrary bytes, so they are written as Printable writes them.
std::string Escape(std::string_view bytes) { return Printable(bytes, bytes.size()); }

std::string Unescape(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\') {
      bytes += text[i];
      continue;
    }
    uint8_t byte = 0;
    const char* digits = text.data() + std::min(i + 2, text.size());
    Expect(i + 3 < text.size() && text[i + 1] == 'x' &&
               std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2,
           "a backslash must begin \\xHH");
    bytes += static_cast<char>(byte);
    i += 3;
  }
  return bytes;
}

// The typed fields of one JSON object.
class Fields {
 public:
  explicit Fields(const Json& object) : object_(object) {
    Expect(object.is_object(), "expected a JSON object");
  }

  bool Has(const char* name) const { return object_.contains(name); }
  Fields Object(const char* name) const { return Fields(Get(name, &Json::is_object, "an object")); }
  bool Flag(const char* name) const {
    return Get(name, &Json::is_boolean, "true or false").get<bool>();
  }
  std::string Text(const char* name) const {
    return Unescape(Get(name, &Json::is_string, "a string").get<std::string>());
  }

  template <typename Number = uint64_t>
  Number Count(const char* name, uint64_t most = kMaxCounter) const {
    const auto number = Get(name, &Json::is_number_unsigned, "a whole number").get<uint64_t>();
    Expect(number <= most, fmt::format("'{}' must be at most {}", name, most));
    return static_cast<Number>(number);
  }
  ShardId Id(const char* name) const { return Count<ShardId>(name, kMaxShards - 1); }

  double Weight(const char* name) const {
    const auto weight = Get(name, &Json::is_number, "a number").get<double>();
    Expect(weight >= 0, fmt::format("'{}' must not be negative", name));
    return weight;
  }

  std::string Token(const char* name) const {
    std::string token = Text(name);
    Expect(token.size() == kIdDigits &&
               token.find_first_not_of("0123456789abcdef") == std::string::npos,
           fmt::format("'{}' must be {} hex digits", name, kIdDigits));
    return token;
  }

  SlotSet Slots(const char* name) const {
    const auto slots = ParseSlots(Text(name));
    if (!slots) Expect(false, fmt::format("'{}' must be ranges such as 0-99,200", name));
    return slots.value_or(SlotSet());
  }

  const Json& List(const char* name, size_t most) const {
    const Json& list = Get(name, &Json::is_array, "a list");
    Expect(list.size() <= most, fmt::format("'{}' must have at most {} entries", name, most));
    return list;
  }

 private:
  const Json& Get(const char* name, bool (Json::*is)() const, const char* kind) const {
    const auto found = object_.find(name);
    Expect(found != object_.end() && ((*found).*is)(), fmt::format("'{}' must be {}", name, kind));
    return *found;
  }

  const Json& object_;
};

Json ParseJson(std::string_view text) {
  Expect(text.size() <= StoredMap::kMaxTextBytes, "it is too long");
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    Expect(depth <= kMaxDepth, "it is nested too deeply");
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::exception& error) {
    throw Error("the map is not JSON: " + Printable(error.what(), 200));
  }
}

void ReadShards(const Fields& fields, StoredMap& map) {
  SlotSet owned;
  for (const Json& entry : fields.List("shards", kMaxShards)) {
    const Fields shard(entry);
    Member member{.id = shard.Id("id"),
                  .weight = shard.Weight("weight"),
                  .gained_at = shard.Count("gained_at", map.ownership)};
    try {
      member.address = Address::Parse(shard.Text("address"));
    } catch (const UsageError& error) {
      Expect(false, error.what());
    }
    Expect(map.shards.empty() || map.shards.back().id < member.id, "shard ids must ascend");
    Expect(map.Find(member.address) == nullptr, "two shards have the same address");
    const SlotSet slots = shard.Slots("slots");
    Expect((owned & slots).none(), "a slot has two owners");
    owned |= slots;
    map.slots.Assign(slots, member.id);
    map.shards.push_back(std::move(member));
  }
  Expect(owned.all(), "a slot has no owner");
}

Pin ReadPin(const Fields& fields) {
  Pin pin{.slot = fields.Count<Slot>("slot", kSlotCount - 1), .pending = fields.Flag("pending")};
  if (fields.Has("database")) pin.database = fields.Count<int>("database", INT_MAX);
  if (fields.Has("prefix")) pin.prefix = fields.Text("prefix");
  Expect(pin.database.has_value() == pin.prefix.empty(), "a pin needs a database or a prefix");
  return pin;
}

Transfer ReadStep(const Fields& fields, const StoredMap& map) {
  const Transfer step{fields.Id("source"), fields.Id("target"), fields.Slots("slots")};
  Expect(step.source != step.target && map.Find(step.source) != nullptr &&
             map.Find(step.target) != nullptr,
         "a move must be between two shards of the map");
  const SlotSet either = map.slots.SlotsOf(step.source) | map.slots.SlotsOf(step.target);
  Expect((step.slots & ~either).none(), "a moving slot belongs to a third shard");
  return step;
}

std::vector<ShardId> ReadIds(const Json& list, const StoredMap& map) {
  std::vector<ShardId> ids;
  for (const Json& id : list) {
    Expect(id.is_number_unsigned() && id.get<uint64_t>() < kMaxShards &&
               map.Find(id.get<ShardId>()) != nullptr,
           "the plan names an unknown shard");
    ids.push_back(id.get<ShardId>());
  }
  return ids;
}

StoredPlan ReadPlan(const Fields& fields, const StoredMap& map) {
  StoredPlan plan{.summary = fields.Text("summary"), .admin = fields.Text("admin")};
  for (const Json& step : fields.List("steps", kMaxSteps)) {
    plan.steps.push_back(ReadStep(Fields(step), map));
  }
  plan.joining = ReadIds(fields.List("joining", kMaxShards), map);
  plan.leaving = ReadIds(fields.List("leaving", kMaxShards), map);
  plan.lifts_pin = fields.Flag("lifts_pin");
  return plan;
}

StoredMove ReadMove(const Fields& fields, const StoredMap& map) {
  const Transfer step = ReadStep(fields, map);
  StoredMove move;
  move.source = step.source;
  move.target = step.target;
  move.slots = step.slots;
  move.held = fields.Slots("held");
  move.holds_only_writes = fields.Flag("holds_only_writes");
  move.max_hold = std::chrono::milliseconds(fields.Count<int64_t>("max_hold_ms"));
  move.source_run_id = fields.Text("source_run_id");
  move.target_run_id = fields.Text("target_run_id");
  move.mover_client_id = fields.Count<int64_t>("mover_client_id");
  move.flipped = fields.Slots("flipped");
  Expect((move.held & ~(move.slots & map.slots.SlotsOf(move.source))).none(),
         "a held slot is not the source's to move");
  Expect((move.flipped & ~(move.slots & map.slots.SlotsOf(move.target))).none(),
         "a flipped slot is not the target's");
  return move;
}

// As FormatSlots gives them, for all shards in one pass.
std::map<ShardId, std::string> FormatSlotsByOwner(const SlotMap& slots) {
  std::map<ShardId, std::string> texts;
  for (int first = 0, last = 0; first < kSlotCount; first = ++last) {
    const ShardId owner = slots.OwnerOf(first);
    while (last + 1 < kSlotCount && slots.OwnerOf(last + 1) == owner) ++last;
    std::string& text = texts[owner];
    text += (text.empty() ? "" : ",") + std::to_string(first);
    if (last > first) text += '-' + std::to_string(last);
  }
  return texts;
}

Json WritePin(const Pin& pin) {
  Json json = {{"slot", pin.slot}, {"pending", pin.pending}};
  if (pin.database) {
    json["database"] = *pin.database;
  } else {
    json["prefix"] = Escape(pin.prefix);
  }
  return json;
}

Json WritePlan(const StoredPlan& plan) {
  Json steps = Json::array();
  for (const Transfer& step : plan.steps) {
    steps.push_back(
        {{"source", step.source}, {"target", step.target}, {"slots", FormatSlots(step.slots)}});
  }
  return {{"summary", Escape(plan.summary)}, {"admin", Escape(plan.admin)},
          {"steps", std::move(steps)},       {"joining", plan.joining},
          {"leaving", plan.leaving},         {"lifts_pin", plan.lifts_pin}};
}

Json WriteMove(const StoredMove& move) {
  return {{"source", move.source},
          {"target", move.target},
          {"slots", FormatSlots(move.slots)},
          {"held", FormatSlots(move.held)},
          {"holds_only_writes", move.holds_only_writes},
          {"max_hold_ms", move.max_hold.count()},
          {"source_run_id", Escape(move.source_run_id)},
          {"target_run_id", Escape(move.target_run_id)},
          {"mover_client_id", move.mover_client_id},
          {"flipped", FormatSlots(move.flipped)}};
}

}  // namespace

StoredMap StoredMap::Parse(std::string_view text) {
  const Json json = ParseJson(text);
  const Fields fields(json);
  if (const uint64_t format = fields.Count("format"); format != kFormat) {
    throw Error(fmt::format("the map has format {}, and this release reads format {}: upgrade it",
                            format, kFormat));
  }
  StoredMap map{.deployment = fields.Token("deployment"),
                .epoch = fields.Count("epoch"),
                .stamp = fields.Token("stamp"),
                .ownership = fields.Count("ownership")};
  Expect(map.epoch > 0, "'epoch' must be at least 1");
  ReadShards(fields, map);
  for (const Json& pin : fields.List("pins", kMaxPins)) {
    map.pins.list.push_back(ReadPin(Fields(pin)));
  }
  if (fields.Has("plan")) map.plan = ReadPlan(fields.Object("plan"), map);
  if (fields.Has("move")) map.move = ReadMove(fields.Object("move"), map);
  Expect(map.plan || !map.move, "a move needs a plan");
  Expect(map.plan || !map.HasPendingPin(), "a pending pin needs a plan");
  for (const Json& entry : fields.List("history", kMaxHistory)) {
    const Fields change(entry);
    map.history.push_back({change.Count("epoch", map.epoch),
                           change.Count<int64_t>("time", UINT32_MAX), change.Text("admin"),
                           change.Text("what")});
  }
  return map;
}

std::string StoredMap::ToText(int indent) const {
  Json json = {{"format", kFormat},     {"deployment", deployment}, {"epoch", epoch},
               {"stamp", stamp},        {"ownership", ownership},   {"shards", Json::array()},
               {"pins", Json::array()}, {"history", Json::array()}};
  std::map<ShardId, std::string> owned = FormatSlotsByOwner(slots);
  for (const Member& member : shards) {
    json["shards"].push_back({{"id", member.id},
                              {"address", Escape(member.address.ToString())},
                              {"weight", member.weight},
                              {"gained_at", member.gained_at},
                              {"slots", owned[member.id]}});
  }
  for (const Pin& pin : pins.list) json["pins"].push_back(WritePin(pin));
  if (plan) json["plan"] = WritePlan(*plan);
  if (move) json["move"] = WriteMove(*move);
  for (const Change& change : history) {
    json["history"].push_back({{"epoch", change.epoch},
                               {"time", change.unix_seconds},
                               {"admin", Escape(change.admin)},
                               {"what", Escape(change.what)}});
  }
  return json.dump(indent);
}

}  // namespace keyway
