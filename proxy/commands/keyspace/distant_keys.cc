#include "proxy/commands/keyspace/distant_keys.h"

#include <fmt/format.h>

#include "proxy/backend/questions.h"

namespace keyway {
namespace {

// Exact for a key of up to this many elements, and quick for one that is far too big.
constexpr int kSampledElements = 10000;
// A DUMP stalls its server for as long as the key is large, and only a script can look first.
constexpr std::string_view kFetchScript =
    "local size = redis.call('MEMORY', 'USAGE', KEYS[1], 'SAMPLES', ARGV[1]) "
    "if not size or size > tonumber(ARGV[2]) then return size end "
    "return {redis.call('DUMP', KEYS[1]), math.min(redis.call('PEXPIRETIME', KEYS[1]), 2^53)}";
// Lua's numbers are doubles, so the script gives this for any expiry that it might round.
constexpr int64_t kFarExpiry = int64_t{1} << 53;

}  // namespace

bool AreTogether(const Topology& topology, const Key& one, const Key& other) {
  const Slot first = one.SlotIn(topology);
  const Slot second = other.SlotIn(topology);
  return topology.cluster ? first == second
                          : topology.slots.OwnerOf(first) == topology.slots.OwnerOf(second);
}

Task<std::string> AwaitKeys(const Call& call, std::shared_ptr<LinkSet> links, Keys keys) {
  Context& context = call.context();
  const Milliseconds deadline = context.loop.now() + context.config->access.timeout;
  for (;;) {
    const Pins pins = call.topology().pins;
    Placement placement(pins);
    std::vector<Slot> slots;
    for (const Key& key : keys) slots.push_back(placement.Add(key.name, key.database));
    if (placement.pending() || !call.topology().not_ready.empty()) {
      if (context.loop.now() > deadline) co_return NotReady(call.topology());
      co_await call.router().Changed();
      continue;
    }
    std::string failure = co_await AwaitSlots(call.router(), links, slots);
    if (!failure.empty() || pins == call.topology().pins) co_return failure;
  }
}

Task<std::string> AskAbout(const Call& call, Key key, std::string request, uint32_t replies) {
  const std::shared_ptr<LinkSet> links = call.router().pool().Own(key.database);
  const Keys keys = {key};
  const std::string failure = co_await AwaitKeys(call, links, keys);
  if (!failure.empty()) co_return failure;
  co_return co_await SendCleared(call, links, key, std::move(request), replies);
}

Task<std::string> SendCleared(const Call& call, std::shared_ptr<LinkSet> links, Key key,
                              std::string request, uint32_t replies) {
  const Slot slot = key.SlotIn(call.topology());
  if (call.command.writes) call.session.NoteWrite(call.topology().slots.OwnerOf(slot));
  return AskOwner(call.router(), std::move(links), slot, std::move(request), replies);
}

Task<Parcel> FetchKey(const Call& call, Key key, size_t allowance) {
  std::string request =
      allowance == 0
          ? resp::Encode("MEMORY", "USAGE", key.name, "SAMPLES", kSampledElements)
          : resp::Encode("EVAL_RO", kFetchScript, 1, key.name, kSampledElements, allowance);
  const std::string answer = co_await AskAbout(call, key, std::move(request));
  Reply reply = Reply::Decode(answer);
  Parcel parcel;
  if (reply.is_error()) {
    parcel.failure = answer;
  } else if (reply.kind == Reply::Kind::kArray) {
    parcel.payload = std::move(reply.items[0].text);
    parcel.expiry = std::max<int64_t>(reply[1].integer, 0);
  } else if (reply.is_nil()) {
    parcel.payload = "";
  } else {
    parcel.bytes = reply.integer;
  }
  if (parcel.expiry == kFarExpiry) {
    const std::string exact = co_await AskAbout(call, key, resp::Encode("PEXPIRETIME", key.name));
    if (IsError(exact)) parcel.failure = exact;
    parcel.expiry = std::max(parcel.expiry, Reply::Decode(exact).integer);
  }
  co_return parcel;
}

size_t FreeAllowance(const Call& call) {
  constexpr size_t kMostBytes = 32 << 10;
  constexpr size_t kShare = 16;
  return std::min(kMostBytes, call.context().config->limits.gather_bytes / kShare);
}

// A longer argument than the servers take would cost a shared link.
std::string CheckCarriedBytes(const Call& call, size_t bytes) {
  const ServerFacts& facts = call.topology().facts;
  const size_t limit = std::min({call.context().config->limits.gather_bytes, facts.max_bulk_bytes,
                                 facts.max_request_bytes / 2});
  if (bytes <= limit) return "";
  return resp::ErrorReply(
      fmt::format("CROSSSLOT '{}' would carry {} bytes between shards, and the limit is {}. Give "
                  "the keys one {{hash tag}}, pin their prefix, or raise limits.gather_bytes",
                  call.command.name, bytes, limit));
}

// Any room will do, so that large commands do not starve. The total stays under twice the limit.
Task<std::string> Cargo::Reserve(size_t bytes) {
  Release();
  if (std::string error = CheckCarriedBytes(call_, bytes); !error.empty()) co_return error;
  while (call_.services.carried_bytes > call_.context().config->limits.gather_bytes) {
    co_await call_.router().Changed();
  }
  call_.services.carried_bytes += bytes_ = bytes;
  co_return "";
}

void Cargo::Release() {
  size_t& total = call_.services.carried_bytes;
  if (bytes_ > 0 && total > call_.context().config->limits.gather_bytes) call_.router().WakeAll();
  total -= std::exchange(bytes_, 0);
}

}  // namespace keyway
