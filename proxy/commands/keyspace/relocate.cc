// COPY, MOVE and RENAME, whose destination may lie in another slot: by its name, or by a pin on one
// of the two databases.

#include "proxy/commands/base/rules.h"
#include "proxy/commands/connection/connection.h"
#include "proxy/commands/keyspace/distant_keys.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

struct Relocation {
  Key from;
  Key to;
  bool replaces = false;
  std::string_view error;  // the reply, if the arguments are malformed
};

Relocation ReadRelocation(Args args, int database) {
  Relocation relocation{{args[1], database}, {args[2], database}, IsWord(args[0], "rename")};
  const auto set_database = [&relocation](std::string_view text) {
    const std::optional<int> number = ParseNumber<int>(text);
    relocation.to.database = number.value_or(relocation.to.database);
    if (!number || !ParseRedisInteger(text)) relocation.error = kNotAnInteger;
  };
  if (IsWord(args[0], "move")) {
    relocation.to.name = args[1];
    set_database(args[2]);
  }
  for (size_t i = 3; i < args.size() && relocation.error.empty(); ++i) {
    if (IsWord(args[i], "replace")) {
      relocation.replaces = true;
    } else if (IsWord(args[i], "db") && i + 1 < args.size()) {
      set_database(args[++i]);
    } else {
      relocation.error = kSyntaxError;
    }
  }
  return relocation;
}

void PlaceRelocation(Args args, int database, Placement& placement) {
  const Relocation relocation = ReadRelocation(args, database);
  for (const Key& key : {relocation.from, relocation.to}) placement.Add(key.name, key.database);
}

// Returns RESTORE's reply, an error, or a nil if there is no such key.
Task<std::string> Carry(const Call& call, Relocation relocation) {
  Cargo cargo(call);
  Parcel parcel = co_await FetchKey(call, relocation.from, FreeAllowance(call));
  while (parcel.failure.empty() && !parcel.payload) {
    const std::string refusal = co_await cargo.Reserve(parcel.bytes);
    if (!refusal.empty()) co_return refusal;
    parcel = co_await FetchKey(call, relocation.from, 2 * parcel.bytes);  // it may be growing
  }
  if (!parcel.failure.empty()) co_return parcel.failure;
  if (parcel.payload->empty()) co_return resp::Nil(Protocol::kResp2);
  const std::string refusal = CheckCarriedBytes(call, parcel.payload->size());
  if (!refusal.empty()) co_return refusal;

  std::vector<std::string_view> options = {"ABSTTL"};
  if (relocation.replaces) options.emplace_back("REPLACE");
  co_return co_await AskAbout(
      call, relocation.to,
      resp::Encode("RESTORE", relocation.to.name, parcel.expiry, *parcel.payload, options));
}

Task<std::string> RelocateAcrossSlots(const Call& call) {
  const std::string& name = call.command.name;
  const Relocation relocation = ReadRelocation(call.args, call.session.database());
  if (!relocation.error.empty()) co_return std::string(relocation.error);
  if (!CheckDatabase(call.topology(), std::to_string(relocation.to.database)).empty()) {
    co_return "-ERR DB index is out of range\r\n";
  }
  const Keys keys = {relocation.from, relocation.to};
  const std::string failure = co_await AwaitKeys(call, call.session.links, keys);
  if (!failure.empty()) co_return failure;
  if (AreTogether(call.topology(), relocation.from, relocation.to)) {
    co_return co_await SendCleared(call, call.session.links, relocation.to,
                                   std::string(call.wire.bytes));
  }

  const std::string restored = co_await Carry(call, relocation);
  if (IsNil(restored) && name.starts_with("rename")) co_return "-ERR no such key\r\n";
  if (IsNil(restored) || restored.starts_with("-BUSYKEY")) co_return resp::Integer(0);
  if (IsError(restored)) co_return restored;
  if (name != "copy") {
    const std::string deleted =
        co_await AskAbout(call, relocation.from, resp::Encode("UNLINK", relocation.from.name));
    if (IsError(deleted)) co_return deleted;
  }
  co_return name == "rename" ? std::string(resp::kOk) : resp::Integer(1);
}

Outcome Relocate(const Call& call) {
  const bool may_cross =
      call.command.name == "copy" || call.context().config->cross_slot == CrossSlot::kSplit;
  if (!may_cross || !call.Place().crosses_slots()) return Forward(call);
  return RunThisErrand(call, RelocateAcrossSlots);
}

constexpr Rule Relocates(std::string_view name, std::string_view note) {
  return {.name = name, .way = Relocate, .note = note, .place = PlaceRelocation};
}

constexpr std::string_view kRenameNote =
    "Both keys must share a slot. With `cross_slot: split`, outside MULTI, it copies the key with "
    "its expiry and then deletes it: both exist for a moment, and a write to the old name in "
    "between is lost. `limits.gather_bytes` applies.";

constexpr std::array kRelocationRules = {
    Relocates("copy",
              "Between shards the key is dumped and restored, so the keyspace event is `restore`, "
              "and `limits.gather_bytes` applies. Inside MULTI both keys must share a slot."),
    Relocates("move", "If a pin on either database gives the key another slot, it is like RENAME."),
    Relocates("rename", kRenameNote),
    Relocates("renamenx", kRenameNote),
};

}  // namespace

Rules RelocationRules() { return kRelocationRules; }

}  // namespace keyway
