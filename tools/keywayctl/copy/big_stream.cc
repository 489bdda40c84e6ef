#include "tools/keywayctl/copy/big_stream.h"

#include <optional>
#include <span>

#include "common/resp/reply_framer.h"
#include "tools/keywayctl/copy/stream_groups.h"

namespace keyway {
namespace {

constexpr size_t kStandInsPerPiece = 1000;

// An entry can stay pending after it was deleted, but only one that exists can be made pending. So
// each such entry gets a stand-in, until the groups are built.
class EntryCopy {
 public:
  EntryCopy(PartialKey& copy, std::span<const StreamId> pending)
      : copy_(copy), pending_(pending), piece_(copy.NewBatch()) {}

  Task<> Run() {
    piece_.Add("XGROUP", "CREATE", copy_.name(), "-", "0", "MKSTREAM");  // it may have no entry
    piece_.Add("XGROUP", "DESTROY", copy_.name(), "-");
    for (bool more = true; more && copy_.Wanted();) more = co_await CopyPage();
    co_await AddStandIns(std::nullopt);
    co_await Send();
  }

  // Trimming those at the start leaves max-deleted-entry-id alone, as it did on the source.
  Task<> RemoveStandIns() {
    if (first_) {
      piece_.Add("XTRIM", copy_.name(), "MINID", first_->ToString());
    } else {
      piece_.Add("XTRIM", copy_.name(), "MAXLEN", 0);
    }
    for (size_t i = 0; i < inner_stand_ins_.size(); ++i) {
      piece_.Add("XDEL", copy_.name(), inner_stand_ins_[i].ToString());
      if ((i + 1) % kStandInsPerPiece == 0) co_await Send();
    }
    co_await Send();
  }

 private:
  Task<bool> CopyPage() {
    const size_t count = copy_.elements_per_piece();
    Batch request = copy_.NewBatch();
    request.Add("XRANGE", copy_.key().name, last_ ? "(" + last_->ToString() : "-", "+", "COUNT",
                count);
    Replies replies = co_await copy_.Read(request);
    Encoded entries = ElementsIn(replies.Next());
    copy_.Resize(entries.count, entries.bytes.size());
    while (!entries.bytes.empty()) {
      std::string_view entry = ElementsIn(TakeReply(entries.bytes)).bytes;
      const std::string_view text = BulkIn(TakeReply(entry));
      const StreamId id = StreamId::Parse(text);
      if (!pending_.empty() && pending_[0] < id) co_await AddStandIns(id);
      if (!pending_.empty() && pending_[0] == id) pending_ = pending_.subspan(1);
      piece_.AddEndingIn(ElementsIn(entry), "XADD", copy_.name(), text);
      if (!first_) first_ = id;
      last_ = id;
    }
    co_await Send();
    const StreamId greatest{UINT64_MAX, UINT64_MAX};  // no range starts after it
    co_return entries.count == count&& last_ != greatest;
  }

  Task<> AddStandIns(std::optional<StreamId> before) {
    for (size_t added = 1; !pending_.empty() && (!before || pending_[0] < *before); ++added) {
      if (!copy_.Wanted()) break;
      piece_.Add("XADD", copy_.name(), pending_[0].ToString(), "", "");
      if (first_) inner_stand_ins_.push_back(pending_[0]);
      pending_ = pending_.subspan(1);
      if (added % kStandInsPerPiece == 0) co_await Send();
    }
  }

  Task<> Send() {
    const Batch piece = std::exchange(piece_, copy_.NewBatch());
    co_await copy_.Write(piece);
  }

  PartialKey& copy_;
  std::span<const StreamId> pending_;  // those past the last entry sent
  Batch piece_;
  std::optional<StreamId> first_;
  std::optional<StreamId> last_;
  std::vector<StreamId> inner_stand_ins_;
};

}  // namespace

Task<> CopyStream(PartialKey& copy) {
  BigKeyResult& result = copy.result();
  StreamGroups groups(copy.ends(), copy.key().database, copy.key().name, copy.name());
  co_await groups.Read();
  result.in_pieces = groups.can_be_rebuilt();
  if (!result.in_pieces) co_return;

  const std::vector<StreamId> pending = co_await groups.PendingIds();
  EntryCopy entries(copy, pending);
  co_await entries.Run();
  if (!copy.Wanted()) co_return;

  co_await groups.Read();
  result.group_items = groups.items();
  result.in_pieces = co_await groups.CopyGroups();
  if (!copy.Wanted() || !result.in_pieces) co_return;
  co_await entries.RemoveStandIns();
  co_await groups.CopyPositions();
}

}  // namespace keyway
