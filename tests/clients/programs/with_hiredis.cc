// Checked rounds of pipelines through hiredis. Usage: with_hiredis PORT ROUNDS
#include <hiredis/hiredis.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

namespace {

constexpr int kKeys = 200;

void ExpectInteger(redisContext* context, int expected) {
  void* raw = nullptr;
  if (redisGetReply(context, &raw) != REDIS_OK) {
    std::fprintf(stderr, "%s\n", context->errstr);
    std::exit(EXIT_FAILURE);
  }
  const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(raw),
                                                           freeReplyObject);
  if (reply->type != REDIS_REPLY_INTEGER || reply->integer != expected) {
    std::fprintf(stderr, "expected %d, got %lld %s\n", expected, reply->integer,
                 reply->str != nullptr ? reply->str : "");
    std::exit(EXIT_FAILURE);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return EXIT_FAILURE;
  const std::unique_ptr<redisContext, void (*)(redisContext*)> context(
      redisConnect("127.0.0.1", std::atoi(argv[1])), redisFree);
  for (int round = 1; round <= std::atoi(argv[2]); ++round) {
    for (int key = 0; key < kKeys; ++key) redisAppendCommand(context.get(), "INCR count:%d", key);
    redisAppendCommand(context.get(), "EXISTS count:0 count:1 count:2 count:3 missing");
    for (int key = 0; key < kKeys; ++key) ExpectInteger(context.get(), round);
    ExpectInteger(context.get(), 4);
    std::printf("round %d\n", round);
    std::fflush(stdout);
  }
}
