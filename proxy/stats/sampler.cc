#include "proxy/stats/sampler.h"

#include <algorithm>

namespace keyway {
namespace {

constexpr size_t kMaxTallies = 512;
constexpr size_t kMaxBigReplies = 32;
// The stride doubles after this many samples of a window, up to 2 to the power of kMaxDoublings.
constexpr uint64_t kSamplesPerStride = 512;
constexpr uint64_t kMaxDoublings = 12;
// With fewer samples than this, an estimate is mostly chance.
constexpr uint64_t kTellingSamples = 4;

// Makes room by forgetting the colder half, so an estimate errs only on the low side.
template <typename Tallies, typename Name>
void Count(Tallies& tallies, Name name, uint64_t uses) {
  if (tallies.size() >= kMaxTallies) {
    std::vector<typename Tallies::iterator> order;
    for (auto it = tallies.begin(); it != tallies.end(); ++it) order.push_back(it);
    const auto middle = order.begin() + kMaxTallies / 2;
    std::ranges::nth_element(order, middle, {}, [](auto it) { return it->second.uses; });
    std::for_each(order.begin(), middle, [&](auto it) { tallies.erase(it); });
  }
  auto& tally = tallies[std::move(name)];
  tally.uses += uses;
  ++tally.samples;
}

}  // namespace

void Sampler::Sample(std::string_view key, Slot slot) {
  const int64_t number = (now_() - started_) / kWindow;
  if (number != current_.number) previous_ = std::exchange(current_, {.number = number});

  std::string name(key.substr(0, kKeptKeyBytes));
  name += {static_cast<char>(slot >> 8), static_cast<char>(slot)};
  Count(current_.keys, std::move(name), stride_);
  Count(current_.slots, slot, stride_);

  stride_ = 1U << std::min(++current_.samples / kSamplesPerStride, kMaxDoublings);
  // A fixed gap could fall in step with a client's pattern of keys.
  countdown_ = 1 + random_() % (2 * stride_ - 1);
}

void Sampler::SeeBigReply(std::string_view command, std::string_view key, size_t bytes) {
  using BigReply = Findings::BigReply;
  const Clock::time_point now = now_();
  key = key.substr(0, kKeptKeyBytes);
  std::erase_if(big_replies_,
                [&](const BigReply& reply) { return now - reply.last_seen > kBigReplyMemory; });
  for (BigReply& reply : big_replies_) {
    if (reply.key != key || reply.command != command) continue;
    reply.bytes = std::max(reply.bytes, bytes);
    reply.last_seen = now;
    ++reply.count;
    return;
  }
  if (big_replies_.size() == kMaxBigReplies) {
    const auto smallest = std::ranges::min_element(big_replies_, {}, &BigReply::bytes);
    if (smallest->bytes >= bytes) return;
    big_replies_.erase(smallest);
  }
  big_replies_.push_back({std::string(command), std::string(key), bytes, 1, now});
}

void Sampler::AddTo(Findings& findings) const {
  const Clock::time_point now = now_();
  const int64_t first = std::max<int64_t>((now - started_) / kWindow - 1, 0);
  const std::chrono::duration<double> span = now - started_ - first * kWindow;
  const auto rate = [&](const Tally& tally) {
    const bool telling = tally.samples >= kTellingSamples || tally.uses == tally.samples;
    return telling ? static_cast<double>(tally.uses) / std::max(span.count(), 1.0) : 0;
  };
  for (const Window* window : {&previous_, &current_}) {
    if (window->number < first) continue;
    for (const auto& [name, tally] : window->keys) {
      const size_t size = name.size() - sizeof(Slot);
      const Slot slot = static_cast<uint8_t>(name[size]) << 8 | static_cast<uint8_t>(name.back());
      if (rate(tally) > 0) findings.keys[{name.substr(0, size), slot}] += rate(tally);
    }
    for (const auto& [slot, tally] : window->slots) {
      if (rate(tally) > 0) findings.slots[slot] += rate(tally);
    }
  }
  for (const Findings::BigReply& reply : big_replies_) {
    if (now - reply.last_seen <= kBigReplyMemory) findings.big_replies.push_back(reply);
  }
}

}  // namespace keyway
