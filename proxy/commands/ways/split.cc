// MGET, MSET, DEL and the like: one request for each shard, with the replies merged. A cluster node
// takes only the keys of one slot at a time, so there it is one request for each slot.

#include <array>
#include <charconv>

#include "proxy/commands/base/rules.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

enum class Merge { kValues, kSum, kAllOk };

constexpr size_t kMaxHeaderBytes = 16;

char* WriteArrayHeader(char* out, size_t size) {
  *out++ = '*';
  out = std::to_chars(out, out + kMaxHeaderBytes - 3, size).ptr;
  *out++ = '\r';
  *out++ = '\n';
  return out;
}

char* Write(char* out, std::string_view bytes) {
  std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}

// Collects the replies to the parts, answers the client, and then deletes itself.
class Merger final : public Receiver {
 public:
  Merger(const Call& call, Merge merge, uint32_t parts, std::vector<uint16_t> part_of_key)
      : session_(call.session),
        pacer_(call.context().pacer),
        tag_(call.session.Expect(call.command)),
        merge_(merge),
        parts_(parts),
        awaited_(parts),
        part_of_key_(std::move(part_of_key)),
        values_(merge == Merge::kValues ? parts : 0) {
    pacer_.OnSplit(parts_);
  }
  ~Merger() { pacer_.OnMerged(parts_); }

  Caller* caller() override { return &session_; }

  void OnReply(uint32_t part, const Frame& reply) override {
    std::string_view bytes = reply.bytes;
    if (!session_.stream().is_open()) {
      error_ = "-ERR nobody is listening\r\n";
    } else if (IsError(bytes)) {
      if (error_.empty()) error_ = bytes;
    } else if (merge_ == Merge::kSum) {
      sum_ += TakeHeader(bytes);
    } else if (merge_ == Merge::kValues) {
      while (bytes[0] != '\n') bytes.remove_prefix(1);
      const Frame values = reply.Part(bytes.substr(1));
      values_[part] = awaited_ > 1 ? arena_.Keep(values) : Slice{.bytes = values.bytes};
      value_bytes_ += bytes.size();
      session_.Charge(std::ssize(bytes));
    }
    if (--awaited_ > 0) return;
    const std::unique_ptr<Merger> self(this);
    session_.Charge(-static_cast<ptrdiff_t>(value_bytes_));
    if (!error_.empty()) return session_.OnReply(tag_, Frame(error_));
    if (merge_ == Merge::kValues) return AnswerWithValues();
    session_.OnReply(tag_, merge_ == Merge::kSum ? Frame(resp::Integer(sum_)) : Frame(resp::kOk));
  }

 private:
  void AnswerWithValues() {
    const Block block(kMaxHeaderBytes + value_bytes_);
    char* out = WriteArrayHeader(block.begin(), part_of_key_.size());
    for (const uint16_t part : part_of_key_) out = Write(out, TakeReply(values_[part].bytes));
    session_.OnReply(tag_, {{block.begin(), out}, &block});
  }

  Session& session_;
  Pacer& pacer_;
  const uint32_t tag_;
  const Merge merge_;
  const uint32_t parts_;
  uint32_t awaited_;
  std::vector<uint16_t> part_of_key_;
  std::vector<Slice> values_;  // for each part, its values not yet merged
  Arena arena_;
  size_t value_bytes_ = 0;
  int64_t sum_ = 0;
  std::string error_;
};

// Sorts one request's keys into parts, and sends them. Each step is a loop of its own, so that the
// processor can work on several keys at once.
class Splitter {
 public:
  Splitter(const Call& call, size_t stride)
      : call_(call), stride_(stride), part_of_key_((call.args.size() - 1) / stride) {
    parts_.clear();
  }
  ~Splitter() {
    for (const Part& part : parts_) part_of_group_[part.group] = 0;
  }

  // Returns the first route that has no link, if there is one. Nothing may be sent then.
  std::optional<Route> Sort() {
    const Topology& topology = call_.topology();
    Router& router = call_.router();
    Placement placement(topology.pins);
    const int database = call_.session.database();
    slots_.resize(part_of_key_.size());
    for (size_t key = 0; key < slots_.size(); ++key)
      slots_[key] = placement.Add(Key(key), database);
    if (placement.pending()) return router.AwaitTopology(call_.session);

    // Only a hold sets a shard's slots apart.
    const bool holding = router.HoldsAny(call_.command.writes);
    for (size_t key = 0; key < slots_.size(); ++key) {
      const Slot slot = slots_[key];
      const uint16_t group = topology.cluster ? slot : topology.slots.OwnerOf(slot);
      if (part_of_group_[group] == 0 || holding) {
        const Route route = router.Find(call_.session, slot, call_.command.writes);
        if (route.link == nullptr) return route;
        if (part_of_group_[group] == 0) AddPart({.link = route.link, .slot = slot, .group = group});
      }
      part_of_key_[key] = part_of_group_[group] - 1;
    }
    for (size_t key = 0; key < slots_.size(); ++key) {
      call_.context().stats.sampler.SeeKey(Key(key), slots_[key]);
      Part& part = parts_[part_of_key_[key]];
      ++part.keys;
      part.bytes += Encoded(key).size();
    }
    return std::nullopt;
  }

  void Send(Merge merge) {
    Session& session = call_.session;
    for (const Part& part : parts_) {
      NoteSending(session, *part.link, call_.command.writes);
      if (part.keys > 1 && call_.topology().cluster) session.GuardSlot(part.slot);
    }
    if (parts_.size() == 1) {
      return parts_[0].link->Send(call_.wire,
                                  {&session, session.Expect(call_.command), parts_[0].slot});
    }
    session.only_link = nullptr;
    const Block block = EncodeParts();
    auto* merger = new Merger(call_, merge, parts_.size(), std::move(part_of_key_));
    for (uint32_t i = 0; i < parts_.size(); ++i) {
      const Part& part = parts_[i];
      part.link->Send({{part.begin, part.end}, &block}, {merger, i, part.slot});
    }
  }

 private:
  struct Part {
    Link* link = nullptr;
    Slot slot = 0;
    uint16_t group = 0;  // the shard, or on a cluster the slot
    uint32_t keys = 0;
    size_t bytes = 0;
    char* begin = nullptr;
    char* end = nullptr;
  };

  void AddPart(const Part& part) {
    parts_.push_back(part);
    part_of_group_[part.group] = parts_.size();
  }

  std::string_view Key(size_t key) const { return call_.args[1 + key * stride_]; }
  // A key, and its value if it has one, as the client encoded them.
  std::string_view Encoded(size_t key) const {
    return {call_.args[key * stride_].end() + 2, call_.args[(key + 1) * stride_].end() + 2};
  }

  Block EncodeParts() {
    const std::string_view wire = call_.wire.bytes;
    const std::string_view name(wire.data() + wire.find('$'), call_.args[0].end() + 2);
    Block block(wire.size() + parts_.size() * (kMaxHeaderBytes + name.size()));
    char* next = block.begin();
    for (Part& part : parts_) {
      part.begin = next;
      part.end = Write(WriteArrayHeader(next, 1 + part.keys * stride_), name);
      next = part.end + part.bytes;
    }
    for (size_t key = 0; key < part_of_key_.size(); ++key) {
      char*& end = parts_[part_of_key_[key]].end;
      end = Write(end, Encoded(key));
    }
    return block;
  }

  // Scratch space that each request leaves clean. Parts are numbered from 1 here; 0 means none.
  static thread_local std::array<uint16_t, kSlotCount> part_of_group_;
  static thread_local std::vector<Part> parts_;
  static thread_local std::vector<Slot> slots_;  // of each key

  const Call& call_;
  const size_t stride_;
  std::vector<uint16_t> part_of_key_;
};

thread_local std::array<uint16_t, kSlotCount> Splitter::part_of_group_{};
thread_local std::vector<Splitter::Part> Splitter::parts_;
thread_local std::vector<Slot> Splitter::slots_;

template <Merge kMerge>
Outcome Split(const Call& call) {
  const size_t stride = kMerge == Merge::kAllOk ? 2 : 1;
  if ((call.args.size() - 1) % stride != 0) return call.Answer(WrongArity(call.command));
  Splitter splitter(call, stride);
  if (const auto obstacle = splitter.Sort()) return call.WaitOrFail(*obstacle);
  splitter.Send(kMerge);
  return Outcome::kTaken;
}

constexpr std::string_view kReadNote = "Across shards it is not a snapshot.";
constexpr std::string_view kWriteNote =
    "Across shards it is not atomic: if one shard fails, the others may have done their part.";

constexpr std::array kSplitRules = {
    Rule{.name = "mget", .way = Split<Merge::kValues>, .note = kReadNote},
    Rule{.name = "exists", .way = Split<Merge::kSum>, .note = kReadNote},
    Rule{.name = "touch", .way = Split<Merge::kSum>, .note = kReadNote},
    Rule{.name = "del", .way = Split<Merge::kSum>, .note = kWriteNote},
    Rule{.name = "unlink", .way = Split<Merge::kSum>, .note = kWriteNote},
    Rule{.name = "mset", .way = Split<Merge::kAllOk>, .note = kWriteNote},
};

}  // namespace

Rules SplitRules() { return kSplitRules; }

}  // namespace keyway
