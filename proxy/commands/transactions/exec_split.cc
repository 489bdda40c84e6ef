// `cross_slot: split`: a transaction whose keys lie in several slots becomes one for each shard.

#include <map>

#include "proxy/backend/questions.h"
#include "proxy/commands/base/rules.h"
#include "proxy/commands/transactions/exec.h"
#include "proxy/commands/transactions/transaction.h"

namespace keyway {
namespace {

// A command that lies in one slot: a whole step, or one key of an MGET, MSET, DEL or the like.
struct Piece {
  size_t step = 0;
  Slot slot = 0;
  std::string wire;
  std::string reply;
};

bool SplitsByKey(const Command& command) {
  return std::ranges::count(SplitRules(), command.name, &Rule::name) > 0;
}

// Returns an error reply, or "". A step with no key goes with the one before it.
std::string CutIntoPieces(const Call& exec, Steps steps, std::vector<Piece>& pieces) {
  Slot slot = SlotOfSteps(exec, steps);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    if (!step.is_sent()) continue;
    if (step.selects()) return Discarded("SELECT in a transaction across slots");
    const Placement placement = PlaceSteps(exec, steps.subspan(i, 1));
    if (!placement.crosses_slots()) {
      slot = placement.slot().value_or(slot);
      pieces.push_back({i, slot, std::string(step.wire.bytes)});
      continue;
    }
    if (!SplitsByKey(*step.command)) return placement.CrossSlotError();
    const size_t stride = step.command->keys[0].step;
    if ((step.args.size() - 1) % stride != 0) return WrongArity(*step.command);
    for (size_t key = 1; key < step.args.size(); key += stride) {
      slot = exec.topology().pins.SlotOf(step.args[key], step.database);
      pieces.push_back({i, slot, resp::Encode(step.args[0], Args(step.args).subspan(key, stride))});
    }
  }
  return "";
}

// Sends each shard its pieces between MULTI and EXEC, and gives each piece its reply. In a
// rehearsal a malformed command before EXEC makes sure that nothing runs. Returns an error reply if
// nothing was sent or, in a rehearsal, if a piece was not queued; otherwise "".
Task<std::string> SendPieces(const Call& exec, std::vector<Piece>& pieces, bool rehearsal) {
  std::vector<Slot> slots;
  for (const Piece& piece : pieces) slots.push_back(piece.slot);
  std::string failure = co_await AwaitSlots(exec.router(), exec.session.links, slots);
  if (!failure.empty()) co_return failure;

  std::map<int, std::vector<Piece*>> groups;
  for (Piece& piece : pieces) {
    const ShardId owner = exec.topology().slots.OwnerOf(piece.slot);
    groups[exec.topology().cluster ? piece.slot : owner].push_back(&piece);
    exec.session.NoteWrite(owner);
  }
  std::vector<Task<std::string>> answers;
  for (const auto& [id, group] : groups) {
    MultiBlock block;
    for (const Piece* piece : group) block.Add(piece->wire);
    if (rehearsal) block.Add(resp::Encode("ECHO"));
    answers.push_back(
        AskOwner(exec.router(), exec.session.links, group[0]->slot, block.Take(), block.replies()));
  }
  auto next = answers.begin();
  for (const auto& entry : groups) {
    Task<std::string>& answer = *next++;
    const std::string replies = co_await answer;
    const std::string reply = ExecReply(replies);
    std::string_view values = reply;
    const bool failed = IsError(values);
    if (rehearsal && values.find("for 'echo' command") == values.npos) co_return reply;
    if (!failed) TakeHeader(values);
    for (Piece* piece : entry.second) piece->reply = failed ? values : TakeReply(values);
  }
  co_return "";
}

std::string MergePieces(std::span<const Piece> pieces) {
  std::string values = resp::ArrayHeader(pieces.size());
  int64_t sum = 0;
  for (const Piece& piece : pieces) {
    std::string_view reply = piece.reply;
    if (pieces.size() == 1 || IsError(reply)) return piece.reply;
    sum += TakeHeader(reply);
    values += reply;
  }
  const char type = pieces[0].reply[0];
  return type == '*' ? values : type == ':' ? resp::Integer(sum) : pieces[0].reply;
}

}  // namespace

Task<std::string> ExecOnEachShard(const Call& exec, Steps steps) {
  std::vector<Piece> pieces;
  std::string error = CutIntoPieces(exec, steps, pieces);
  if (error.empty()) error = co_await SendPieces(exec, pieces, true);
  if (error.empty()) error = co_await SendPieces(exec, pieces, false);
  if (!error.empty()) co_return error;
  std::string reply = resp::ArrayHeader(std::ranges::count_if(steps, &Step::is_sent));
  for (auto first = pieces.begin(); first != pieces.end();) {
    const auto last = std::ranges::upper_bound(first, pieces.end(), first->step, {}, &Piece::step);
    reply += MergePieces({first, last});
    first = last;
  }
  co_return reply;
}

}  // namespace keyway
