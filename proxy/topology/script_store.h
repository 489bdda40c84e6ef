#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace keyway {

// The Lua scripts that clients have sent through this process, so that a shard that lacks one can
// be given it. Past its limits it forgets the least recently used. Any thread may call it.
class ScriptStore {
 public:
  using Body = std::shared_ptr<const std::string>;
  static constexpr size_t kMaxScripts = 10000;
  static constexpr size_t kMaxBytes = 32 << 20;

  void Add(std::string_view body);
  // `sha` is hex, in either case. Returns null for an unknown script.
  Body Find(std::string_view sha);
  std::vector<Body> All() const;
  void Clear();

 private:
  struct Script {
    std::string sha;
    Body body;
  };
  using Index = std::unordered_map<std::string_view, std::list<Script>::iterator>;

  Body Use(const Index& index, std::string_view key);

  mutable std::mutex mutex_;
  std::list<Script> scripts_;  // the most recently used first
  Index by_sha_;
  Index by_body_;
  size_t bytes_ = 0;
};

}  // namespace keyway
