#include "common/topology/map_tracker.h"

#include <algorithm>
#include <utility>

#include "common/base/error.h"

namespace keyway {
namespace {

// The source's old process may have made the next epoch, unknown to all. This one outranks it.
constexpr uint64_t kSkipOneEpoch = 2;

StoredMap WithVoidCopy(const StoredMap& map) {
  StoredMap next = map.Next(kSkipOneEpoch);
  if (!map.move || !next.move) return next;
  next.move->source_run_id.clear();
  if (map.move->held.any()) {
    ++next.ownership;  // as that unknown epoch would have
    next.Give(map.move->held, map.move->source);
  }
  return next;
}

}  // namespace

StoredMap WithoutFlip(const StoredMap& flip) {
  StoredMap next = WithVoidCopy(flip);
  if (flip.move) next.Give(flip.move->flipped, flip.move->source);
  return next;
}

void MapTracker::Saw(const Address& server, Ticket ticket, const std::string& run_id, MapPtr map) {
  if (map && newest_ && map->deployment != newest_->deployment) {
    throw UsageError(server.ToString() + " belongs to another deployment (" + map->deployment +
                     ", not " + newest_->deployment + ")");
  }
  View& view = views_[server];
  const bool new_process = view.run_id != run_id;
  if (new_process || IsNewer(view.map, map)) view.doubted_at = last_doubt_ = NextTicket();
  if (new_process || !IsSame(view.map, map)) view.refuses_writes = false;
  view.run_id = run_id;
  view.map = map;
  view.heard_at = std::max(view.heard_at, ticket);
  view.reachable = true;
  has_doubts_ |= view.doubted_at != 0 || IsNewer(map, newest_);
  if (IsNewer(map, newest_)) {
    newest_ = map;
    newest_since_ = NextTicket();
    beyond_source_ = false;
    mover_killed_ = false;
    pin_abandoned_ = false;
  }
  if (map && map->move && IsSame(map, newest_)) {
    const Member* member = map->Find(server);
    beyond_source_ |= member != nullptr && member->id != map->move->source;
  }
  EndDoubts();
}

void MapTracker::Lost(const Address& server, Ticket ticket) {
  View& view = views_[server];
  view.heard_at = std::max(view.heard_at, ticket);
  view.reachable = false;
  EndDoubts();
}

void MapTracker::Refused(const Address& server) {
  views_[server].refuses_writes = true;
  EndDoubts();
}

void MapTracker::KilledMover(const std::string& run_id, const MapPtr& hold) {
  if (hold->move && IsSame(hold, newest_) && hold->move->source_run_id == run_id) {
    mover_killed_ = true;
  }
}

bool MapTracker::Trusts(const Address& server) const {
  const View& view = ViewOf(server);
  return newest_ && view.reachable && view.doubted_at == 0;
}

bool MapTracker::NeedsRead(const Address& server) const {
  const View& view = ViewOf(server);
  if (view.heard_at > last_doubt_ && !AwaitsTarget()) return false;
  if (!newest_ || newest_->Find(server) == nullptr) return false;
  if (view.heard_at == 0) return true;
  if (AwaitsTarget() && view.heard_at < newest_since_) return true;
  return std::ranges::any_of(newest_->shards, [&](const Member& other) {
    const View& doubted = ViewOf(other.address);
    return &doubted != &view && doubted.reachable && doubted.doubted_at > view.heard_at;
  });
}

std::optional<MapTracker::Write> MapTracker::WriteFor(const Address& server) const {
  const View& view = ViewOf(server);
  if (!newest_ || (IsSame(view.map, newest_) && !AwaitsTarget() && !pin_abandoned_))
    return std::nullopt;
  const Member* member = newest_->Find(server);
  if (member == nullptr || !view.reachable || !OthersHeardSince(view)) return std::nullopt;
  MapPtr wanted = newest_;
  if (newest_->move && member->id == newest_->move->target) {
    wanted = WantedOnTarget();
  } else if (FlipIsTentative()) {
    wanted = nullptr;  // a copy on a third shard is taken as proof that the target stores it
  } else if (pin_abandoned_ && member->id == newest_->Decider()) {
    wanted = WithoutPendingPin();
  }
  if (!IsNewer(wanted, view.map)) return std::nullopt;
  return Write{view.map, wanted};
}

// The target settles every doubt about a move: its compare-and-set takes either the flip or what
// voids it, never both.
MapPtr MapTracker::WantedOnTarget() const {
  if (!AwaitsTarget() || !newest_->move) return newest_;
  const View& source = ViewOf(newest_->move->source);
  const View& target = ViewOf(newest_->move->target);
  const bool tentative = FlipIsTentative();
  if (tentative && target.run_id == newest_->move->target_run_id) return newest_;
  if (!source.reachable || source.heard_at < newest_since_) return nullptr;
  StoredMap next = tentative ? WithoutFlip(*newest_) : WithVoidCopy(*newest_);
  next.Record(name_, tentative ? "took a flip back, since its target was replaced"
                               : "voided the copy, since its source was replaced");
  return Share(std::move(next));
}

// The decider's compare-and-set takes either this or the admin's next epoch, never both.
MapPtr MapTracker::WithoutPendingPin() const {
  StoredMap next = newest_->Next();
  next.Record(name_, "aborted, since its admin has gone: " + next.OpenPlan().summary);
  next.ClosePlan();
  return Share(std::move(next));
}

std::optional<Move> MapTracker::CurrentMove() const {
  if (!newest_ || !newest_->move) return std::nullopt;
  Move move = static_cast<const Move&>(*newest_->move);
  if (mover_killed_) move.held.reset();
  if (FlipIsTentative()) move.held = newest_->move->flipped;
  const View& target = ViewOf(move.target);
  if (SourceWasReplaced() && target.reachable && !target.refuses_writes) {
    // The mover may still be at work on the old process, which would miss these writes.
    move.held |= move.slots & newest_->slots.SlotsOf(move.source);
    move.holds_only_writes = false;
  }
  return move;
}

bool MapTracker::IsHeldByMover() const {
  return newest_ && newest_->move && newest_->move->held.any() && !mover_killed_ &&
         !SourceWasReplaced();
}

const MapTracker::View& MapTracker::ViewOf(const Address& server) const {
  static const View kUnseen;
  const auto found = views_.find(server);
  return found == views_.end() ? kUnseen : found->second;
}

bool MapTracker::OthersHeardSince(const View& view) const {
  return view.doubted_at == 0 || std::ranges::all_of(newest_->shards, [&](const Member& member) {
           const View& other = ViewOf(member.address);
           return &other == &view || other.heard_at > view.doubted_at;
         });
}

bool MapTracker::FlipIsTentative() const {
  return newest_ && newest_->move && newest_->move->flipped.any() && !beyond_source_;
}

bool MapTracker::SourceWasReplaced() const {
  if (!newest_ || !newest_->move || newest_->move->source_run_id.empty()) return false;
  const std::string& run_id = ViewOf(newest_->move->source).run_id;
  return !run_id.empty() && run_id != newest_->move->source_run_id;
}

void MapTracker::EndDoubts() {
  if (!newest_ || !std::exchange(has_doubts_, false)) return;
  for (const Member& member : newest_->shards) {
    View& view = views_[member.address];
    if (view.doubted_at == 0 || !view.reachable) continue;
    if (OthersHeardSince(view) && (view.refuses_writes || !WriteFor(member.address))) {
      view.doubted_at = 0;
    } else {
      has_doubts_ = true;
    }
  }
}

}  // namespace keyway
