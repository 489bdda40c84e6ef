#include "common/topology/map_store.h"

#include <fmt/format.h>

#include "common/base/text.h"

namespace keyway {
namespace {

constexpr std::string_view kAnnounceFunction = "__keyway_announce";
constexpr std::string_view kGuardLibrary = "__keyway_guard";

// A lift adds this to maxmemory. The lifted value is thus its own record of the old one, and anyone
// can put that back, whenever the lifter dies.
constexpr uint64_t kLiftBytes = uint64_t{1} << 60;
constexpr int kMaxLifts = 5;

std::string LibraryName(const StoredMap& map) {
  return fmt::format("{}_{}_{}", kReadMapFunction, map.epoch, map.stamp);
}

std::string LuaString(std::string_view text) {
  std::string literal = "'";
  for (const char c : text) {
    if (c >= ' ' && c <= '~' && c != '\'' && c != '\\') {
      literal += c;
    } else {
      literal += fmt::format("\\{:03}", static_cast<unsigned char>(c));
    }
  }
  return literal + "'";
}

std::string LibrarySource(const StoredMap& map) {
  return fmt::format(R"(#!lua name={library}
local stamp = {stamp}
local text = {text}
redis.register_function{{function_name='{read}', flags={{'no-writes', 'allow-stale'}},
  callback=function(_, args) if args[1] == stamp then return 1 end return text end}}
redis.register_function{{function_name='{announce}', flags={{'allow-oom'}},
  callback=function(_, args)
    if args[1] == stamp then return redis.call('PUBLISH', '{channel}', text) end
  end}}
)",
                     fmt::arg("library", LibraryName(map)), fmt::arg("stamp", LuaString(map.stamp)),
                     fmt::arg("text", LuaString(map.ToText())), fmt::arg("read", kReadMapFunction),
                     fmt::arg("announce", kAnnounceFunction), fmt::arg("channel", kMapChannel));
}

std::string GuardSource() {
  return fmt::format("#!lua name={}\nredis.register_function('{}', function() end)", kGuardLibrary,
                     kReadMapFunction);
}

// A LOAD fails while any of these libraries exists. So the new one loads only if the old one was
// there to delete; on a blank server it is the guard that stands in its way.
Task<bool> Transact(Connection& server, MapPtr expected, MapPtr next) {
  std::vector<Future<Reply>> queued;
  queued.push_back(server.Call("MULTI"));
  if (expected) {
    queued.push_back(server.Call("FUNCTION", "LOAD", GuardSource()));
    queued.push_back(server.Call("FUNCTION", "DELETE", LibraryName(*expected)));
  }
  const size_t load = queued.size() - 1;
  queued.push_back(server.Call("FUNCTION", "LOAD", LibrarySource(*next)));
  if (expected) queued.push_back(server.Call("FUNCTION", "DELETE", kGuardLibrary));
  queued.push_back(server.Call("FCALL", kAnnounceFunction, 0, next->stamp));
  Future<Reply> executed = server.Call("EXEC");
  for (Future<Reply>& request : queued) co_await request;
  const Reply results = co_await executed;
  const Reply& loaded = results[load];
  if (loaded.is_error() && loaded.text.find("already exists") == std::string::npos) {
    throw ServerError(server.address(), loaded.text);
  }
  if (!loaded.is_error()) co_return true;
  const MapPtr stored = co_await ReadMap(server, expected);
  if (!IsSame(stored, expected)) co_return false;
  throw Error(server.address().ToString() + " has a function library in the way of the map (" +
              loaded.text + ")");
}

uint64_t Maxmemory(std::string_view info) {
  return ParseNumber<uint64_t>(InfoField(info, "maxmemory")).value_or(0);
}

Task<bool> TransactLifted(Connection& server, MapPtr expected, MapPtr next) {
  const Reply info = co_await server.Call("INFO", "memory");
  const uint64_t limit = Maxmemory(info.text) % kLiftBytes;
  Future<Reply> lifted = server.Try("CONFIG", "SET", "maxmemory", limit + kLiftBytes);
  Task<bool> swapped = Transact(server, expected, next);
  Future<Reply> restored = server.Call("CONFIG", "SET", "maxmemory", limit);
  const Reply lift = co_await lifted;
  if (lift.is_error()) {
    throw Error(server.address().ToString() +
                " is too full to store the map, and its maxmemory cannot be lifted (" + lift.text +
                "); free some memory or raise maxmemory");
  }
  co_await restored;
  co_return co_await swapped;
}

}  // namespace

Task<MapPtr> ReadMap(Connection& server, MapPtr known) {
  const std::string stamp = known ? known->stamp : "";
  const Reply reply = co_await server.Try("FCALL_RO", kReadMapFunction, 0, stamp);
  if (reply.kind == Reply::Kind::kInteger) co_return known;
  if (reply.is_error()) {
    if (reply.text.starts_with("ERR Function not found")) co_return nullptr;
    throw ServerError(server.address(), reply.text);
  }
  try {
    co_return Share(StoredMap::Parse(reply.text));
  } catch (const Error& error) {
    throw Error(server.address().ToString() + ": " + error.what());
  }
}

Task<bool> SwapMap(Connection& server, MapPtr expected, MapPtr next) {
  for (int lifts = 0;; ++lifts) {
    try {
      Task<bool> swapped = (lifts == 0 ? Transact : TransactLifted)(server, expected, next);
      co_return co_await swapped;
    } catch (const ServerError& error) {
      // Someone else may have ended a lift early, taking it for an abandoned one.
      if (error.reply.find("OOM ") == std::string::npos || lifts == kMaxLifts) throw;
    }
  }
}

Task<> RestoreMaxmemory(Connection& server, std::string_view info) {
  const uint64_t limit = Maxmemory(info);
  if (limit / kLiftBytes != 1) co_return;
  co_await server.Try("CONFIG", "SET", "maxmemory", limit - kLiftBytes);
}

}  // namespace keyway
