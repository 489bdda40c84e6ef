#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/keywayctl/copy/ends.h"

namespace keyway {

struct StreamId {
  static StreamId Parse(std::string_view text);
  std::string ToString() const;
  auto operator<=>(const StreamId&) const = default;

  uint64_t time = 0;
  uint64_t sequence = 0;
};

// All of a stream that can change without the source reporting it: its consumer groups, and its
// counters. Brings those of a copy up to date by commands, so that the entries need not be sent
// again. Every method throws ServerError if either stream has gone.
class StreamGroups {
 public:
  StreamGroups(Ends& ends, int database, std::string name, std::string copy_name)
      : ends_(ends), database_(database), name_(std::move(name)), copy_(std::move(copy_name)) {}

  // Reads the source's groups and counters. It comes before all else.
  Task<> Read();
  // The number of groups, consumers and pending entries, which the work grows with.
  uint64_t items() const;
  // False if the stream has state that no command can set, such as idempotent producers.
  bool can_be_rebuilt() const;

  // The entries that are pending in any group, in order. Some may be deleted from the stream.
  Task<std::vector<StreamId>> PendingIds();
  // Copies groups, consumers and pending entries. Returns false if it could not: an entry that is
  // to become pending must be in the copy.
  Task<bool> CopyGroups();
  // Copies the last ids and the counters of the stream and its groups.
  Task<> CopyPositions();

 private:
  Task<> CopyConsumers(std::string group);
  Task<bool> CopyPending(std::string group);

  Ends& ends_;
  int database_;
  std::string name_;
  std::string copy_;
  Reply stream_;  // XINFO STREAM
  Reply groups_;  // XINFO GROUPS
};

}  // namespace keyway
