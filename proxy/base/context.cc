#include "proxy/base/context.h"

namespace keyway {
namespace {

constexpr Milliseconds kSuspicionPeriod{10};

Task<> Relay(Task<> task, Loop& caller, Promise<> done) {
  try {
    co_await task;
    caller.Post([done] { done.Set(); });
  } catch (const Error& error) {
    caller.Post([done, text = std::string(error.what())] { done.Fail(Error(text)); });
  }
}

}  // namespace

Future<> CallFollower(Context& context, std::function<Task<>(Follower&)> work) {
  const Promise<> done;
  Process& process = context.process;
  process.main_loop->Post([&process, &caller = context.loop, done, work = std::move(work)] {
    if (process.follower == nullptr) return;
    process.follower_calls.Add(Relay(work(*process.follower), caller, done));
  });
  return done.future();
}

void Suspect(Context& context, ShardId shard) {
  if (context.loop.now() < context.next_suspicion && shard == context.suspect) return;
  context.next_suspicion = context.loop.now() + kSuspicionPeriod;
  context.suspect = shard;
  context.process.main_loop->Post([&process = context.process, shard] {
    if (process.follower != nullptr) process.follower->Suspect(shard);
  });
}

}  // namespace keyway
