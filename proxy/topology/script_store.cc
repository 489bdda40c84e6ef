#include "proxy/topology/script_store.h"

#include <algorithm>
#include <array>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr size_t kShaBytes = 40;

}  // namespace

void ScriptStore::Add(std::string_view body) {
  // Servers refuse an escape in the shebang line, with an error that may span lines.
  if (body.starts_with("#!") && body.find('\\') < body.find('\n')) return;
  const std::lock_guard lock(mutex_);
  if (body.size() > kMaxBytes || Use(by_body_, body)) return;
  scripts_.push_front({Sha1Hex(body), std::make_shared<const std::string>(body)});
  by_sha_.emplace(scripts_.front().sha, scripts_.begin());
  by_body_.emplace(*scripts_.front().body, scripts_.begin());
  bytes_ += body.size();
  while (scripts_.size() > kMaxScripts || bytes_ > kMaxBytes) {
    const Script& oldest = scripts_.back();
    bytes_ -= oldest.body->size();
    by_sha_.erase(oldest.sha);
    by_body_.erase(*oldest.body);
    scripts_.pop_back();
  }
}

ScriptStore::Body ScriptStore::Find(std::string_view sha) {
  std::array<char, kShaBytes> lower;
  if (sha.size() != lower.size()) return nullptr;
  std::ranges::transform(sha, lower.begin(), [](char c) { return ToLower(c); });
  const std::lock_guard lock(mutex_);
  return Use(by_sha_, {lower.data(), lower.size()});
}

std::vector<ScriptStore::Body> ScriptStore::All() const {
  const std::lock_guard lock(mutex_);
  std::vector<Body> bodies;
  for (const Script& script : scripts_) bodies.push_back(script.body);
  return bodies;
}

void ScriptStore::Clear() {
  const std::lock_guard lock(mutex_);
  by_sha_.clear();
  by_body_.clear();
  scripts_.clear();
  bytes_ = 0;
}

ScriptStore::Body ScriptStore::Use(const Index& index, std::string_view key) {
  const auto found = index.find(key);
  if (found == index.end()) return nullptr;
  scripts_.splice(scripts_.begin(), scripts_, found->second);
  return found->second->body;
}

}  // namespace keyway
