#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proxy/commands/base/call.h"

// Steps of a command whose keys lie in several slots. They run as Keyway's own user, so the
// client's rights must have been checked.
namespace keyway {

struct Key {
  Slot SlotIn(const Topology& topology) const { return topology.pins.SlotOf(name, database); }

  std::string_view name;
  int database = 0;
};
using Keys = std::vector<Key>;

// Whether one server will take both keys in one command.
bool AreTogether(const Topology& topology, const Key& one, const Key& other);

// Waits until requests for all these keys can go at once, under the topology that is then current.
// Returns an error reply, or "".
Task<std::string> AwaitKeys(const Call& call, std::shared_ptr<LinkSet> links, Keys keys);

// Asks the key's owner, in the key's database and in RESP2.
Task<std::string> AskAbout(const Call& call, Key key, std::string request, uint32_t replies = 1);

// Sends a request for keys that AwaitKeys has just cleared to the owner of one of them.
Task<std::string> SendCleared(const Call& call, std::shared_ptr<LinkSet> links, Key key,
                              std::string request, uint32_t replies = 1);

// What its shard says of a key.
struct Parcel {
  std::string failure;                 // an error reply, or ""
  size_t bytes = 0;                    // in memory, if it was too large to fetch
  std::optional<std::string> payload;  // its DUMP; "" if there is no such key
  int64_t expiry = 0;                  // as RESTORE's ABSTTL takes it
};
// Fetches a key if it takes no more memory than `allowance`, and otherwise only measures it.
Task<Parcel> FetchKey(const Call& call, Key key, size_t allowance);
// What a command may fetch before it knows its keys' sizes, and so without a Cargo.
size_t FreeAllowance(const Call& call);

// The error reply if this much may not be carried from shard to shard, or "".
std::string CheckCarriedBytes(const Call& call, size_t bytes);

// A command's share of what its worker carries between shards, for as long as this lives. It keeps
// many commands that are each within the limit from filling the memory together.
class Cargo {
 public:
  explicit Cargo(const Call& call) : call_(call) {}
  Cargo(const Cargo&) = delete;
  Cargo& operator=(const Cargo&) = delete;
  ~Cargo() { Release(); }

  // Makes the share this large, once there is room. Returns what CheckCarriedBytes does.
  Task<std::string> Reserve(size_t bytes);

 private:
  void Release();

  const Call& call_;
  size_t bytes_ = 0;
};

}  // namespace keyway
