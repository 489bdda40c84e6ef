#include "common/topology/provision.h"

#include <map>

#include "common/topology/server_info.h"
#include "common/topology/topology.h"

namespace keyway {
namespace {

// The code of users' libraries, by name.
Task<std::map<std::string, std::string>> ListLibraries(Connection& server) {
  // Leaves out the map's long text, and with it any other name that starts with an underscore.
  Future<Reply> most = server.Call("FUNCTION", "LIST", "WITHCODE", "LIBRARYNAME", "[^_]*");
  const Reply underscored = co_await server.Call("FUNCTION", "LIST", "LIBRARYNAME", "_*");
  std::vector<Reply> lists;
  lists.push_back(co_await most);
  for (const Reply& library : underscored.items) {
    const std::string& name = library.Field("library_name").text;
    if (name.starts_with(kReservedPrefix)) continue;
    lists.push_back(co_await server.Call("FUNCTION", "LIST", "WITHCODE", "LIBRARYNAME", name));
  }
  std::map<std::string, std::string> libraries;
  for (const Reply& list : lists) {
    for (const Reply& library : list.items) {
      libraries[library.Field("library_name").text] = library.Field("library_code").text;
    }
  }
  co_return libraries;
}

}  // namespace

Task<> CopyFunctions(Connection& source, Connection& target, FunctionCopy how) {
  auto target_libraries = ListLibraries(target);
  const auto wanted = co_await ListLibraries(source);
  const auto present = co_await target_libraries;
  for (const auto& library : wanted) {
    const auto found = present.find(library.first);
    if (found != present.end() && found->second == library.second) continue;
    if (how != FunctionCopy::kMissing) {
      co_await target.Call("FUNCTION", "LOAD", "REPLACE", library.second);
    } else if (found == present.end()) {
      co_await target.Try("FUNCTION", "LOAD", library.second);  // another proxy may be first
    }
  }
}

Task<> CopyEventSetting(Connection& source, Connection& target) {
  constexpr std::string_view kSetting = "notify-keyspace-events";
  const std::string wanted = co_await ReadSetting(source, kSetting);
  const std::string present = co_await ReadSetting(target, kSetting);
  if (!wanted.empty() && present.empty()) co_await target.Try("CONFIG", "SET", kSetting, wanted);
}

Task<> LoadScripts(Connection& server, std::vector<std::shared_ptr<const std::string>> scripts) {
  std::vector<Future<Reply>> replies;
  replies.reserve(scripts.size());
  for (const auto& script : scripts) replies.push_back(server.Try("SCRIPT", "LOAD", *script));
  for (Future<Reply>& reply : replies) co_await reply;
}

}  // namespace keyway
