#pragma once

#include <memory>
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

// Each key's size in memory, or an error reply in `failure`.
Task<std::vector<size_t>> MeasureKeys(const Call& call, Keys keys, std::string& failure);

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
