#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstring>

#include "common/base/error.h"
#include "common/resp/encode.h"
#include "common/resp/reply.h"
#include "common/resp/reply_framer.h"
#include "common/resp/request_framer.h"

namespace keyway {
namespace {

using Words = std::vector<std::string>;
using Status = RequestFramer::Status;

// Feeds `input` in pieces of `step` bytes, each time from a buffer of its own, as a socket would.
// Returns the wire form of each request, and then the error if there is one.
Words Frame(const std::string& input, size_t step, const RequestLimits& limits = {}) {
  Words found;
  RequestFramer framer;
  Request request;
  size_t taken = 0;
  for (size_t arrived = 0; arrived < input.size();) {
    arrived = std::min(input.size(), arrived + step);
    for (;;) {
      const std::vector<char> exact(input.data() + taken, input.data() + arrived);
      const Status status = framer.Next({exact.data(), exact.size()}, limits, request);
      if (status == Status::kIncomplete) break;
      if (status == Status::kError) {
        found.push_back(request.error);
        return found;
      }
      taken += request.input_bytes;
      if (request.args.empty()) continue;
      EXPECT_EQ(request.wire, resp::Encode(request.args));
      found.emplace_back(request.wire);
    }
  }
  return found;
}

std::string AnyReply(int depth) {
  const char type = *rc::gen::elementOf(std::string(depth > 0 ? "+-:_,#($=!*~>%|" : "+-:_,#($=!"));
  if (type == '$' || type == '=' || type == '!') {
    return type + resp::Bulk(*rc::gen::arbitrary<std::string>()).substr(1);
  }
  if (std::string_view("*~>%|").find(type) == std::string_view::npos) {
    return *rc::gen::element<std::string>(type + std::string("1\r\n"), "$-1\r\n", "*-1\r\n");
  }
  const int size = *rc::gen::inRange(0, 4);
  std::string reply = type + std::to_string(size) + "\r\n";
  const int values = type == '%' ? 2 * size : type == '|' ? 2 * size + 1 : size;
  for (int i = 0; i < values; ++i) reply += AnyReply(depth - 1);
  return reply;
}

TEST(RequestFramerTest, AnyRequestsCutAnywhereComeOutWhole) {
  EXPECT_TRUE(rc::check([](const std::vector<Words>& requests) {
    std::string input;
    Words expected;
    for (const Words& words : requests) {
      input += resp::Encode(words);
      if (!words.empty()) expected.push_back(resp::Encode(words));
    }
    RC_ASSERT(Frame(input, *rc::gen::inRange<size_t>(1, 400)) == expected);
  }));
}

TEST(RequestFramerTest, GarbageIsJudgedAlikeHoweverItIsCut) {
  EXPECT_TRUE(rc::check([] {
    std::string input;
    for (const std::string& part : *rc::gen::container<Words>(rc::gen::element<std::string>(
             "*", "$", "*1\r\n", "*2\r\n", "$1\r\n", "$0\r\n", "\r\n", "\r\n", "a\r\n", "a", "0",
             "-1", "\r", "\n", " ", "\"", "'", "\\"))) {
      input += part;
    }
    RC_ASSERT(Frame(input, 1) == Frame(input, input.size() + 1));
  }));
}

TEST(RequestFramerTest, InlineAndSloppyRequestsAreRewritten) {
  EXPECT_EQ(Frame("set \"a\\x41\\n b\" 'c\\'\\n'  d\r\n\r\n*0\r\n*-3\r\n", 1),
            Words{resp::Encode("set", "aA\n b", "c'\\n", "d")});
  EXPECT_EQ(Frame("get 'a'b\r\n", 1), Words{"ERR Protocol error: unbalanced quotes in request"});
  EXPECT_EQ(Frame("*1\r.$4\r.PING..", 1), Words{resp::Encode("PING")});
}

TEST(RequestFramerTest, LimitsRefuseADeclaredLengthBeforeItsBytesCome) {
  const auto error = [](const std::string& input, const RequestLimits& limits) {
    return Frame(input, 1, limits).at(0).substr(std::strlen("ERR Protocol error: "));
  };
  EXPECT_EQ(error("*1\r\n$536870913\r\n", {}), "invalid bulk length");
  EXPECT_EQ(Frame("*1\r\n$" + std::string(70000, '1'), 1000).at(0),
            "ERR Protocol error: too big bulk count string");
  EXPECT_EQ(error("*1\r\n$101\r\n", {.max_request_bytes = 100}), "request of over 100 bytes");
  EXPECT_EQ(error("*11\r\n", {.logged_in = false}), "unauthenticated multibulk length");
  EXPECT_EQ(error("*1\r\n$16385\r\n", {.logged_in = false}), "unauthenticated bulk length");
}

TEST(ReplyFramerTest, AnyReplyEndsAtItsLastByteAndNoSooner) {
  EXPECT_TRUE(rc::check([] {
    const std::string replies = AnyReply(3) + AnyReply(3);
    ReplyFramer framer;
    for (size_t size = 0; size < replies.size(); ++size) {
      RC_ASSERT(framer.Measure(replies.substr(0, size), 2) == ReplyFramer::kIncomplete);
    }
    RC_ASSERT(framer.Measure(replies + "+next\r\n", 2) == replies.size());
  }));
}

TEST(ReplyFramerTest, LongArraysOfSimilarStringsAreMeasuredExactly) {
  EXPECT_TRUE(rc::check([] {
    std::string reply = resp::ArrayHeader(40);
    for (int left = 40; left > 0;) {
      const int size = *rc::gen::element(-1, 0, 1, 10, 11, 100, 101);
      const std::string element = size < 0 ? "$-1\r\n" : resp::Bulk(std::string(size, '$'));
      for (int run = *rc::gen::inRange(1, 20); run > 0 && left > 0; --run, --left) reply += element;
    }
    ReplyFramer framer;
    const size_t cut = *rc::gen::inRange<size_t>(0, reply.size());
    RC_ASSERT(framer.Measure(reply.substr(0, cut)) == ReplyFramer::kIncomplete);
    RC_ASSERT(framer.Measure(reply + reply.substr(reply.rfind("\n$") + 1)) == reply.size());
  }));
}

TEST(ReplyFramerTest, DepthCostsNoStack) {
  std::string reply;
  for (int i = 0; i < 1'000'000; ++i) reply += "*1\r\n";
  reply += ":1\r\n";
  EXPECT_EQ(ReplyFramer().Measure(reply), reply.size());
  EXPECT_THROW(Reply::Decode(reply), Error);
}

TEST(ReplyFramerTest, OtherProtocolsAreMalformed) {
  for (const char* bad : {"HTTP/1.1 400\r\n", "$x\r\n", "*99999999999999999999\r\n"}) {
    EXPECT_EQ(ReplyFramer().Measure(bad), ReplyFramer::kMalformed) << bad;
  }
}

TEST(ReplyTest, BothProtocolsDecodeAlike) {
  for (const char* wire : {"*4\r\n$1\r\na\r\n$2\r\nhi\r\n+b\r\n$-1\r\n",
                           "%2\r\n$1\r\na\r\n=6\r\ntxt:hi\r\n+b\r\n|1\r\n+k\r\n+v\r\n_\r\n"}) {
    const Reply reply = Reply::Decode(wire);
    EXPECT_EQ(reply.Field("a").text, "hi");
    EXPECT_TRUE(reply[3].is_nil());
  }
}

TEST(ReplyTest, FieldsMatchWholeNames) {
  EXPECT_EQ(InfoField("# S\r\nmaster_role:x\r\nrole_x:y\r\nrole:master\r\n", "role"), "master");
  EXPECT_EQ(PairField("id=1 lib-name=x name=w age=2\n", "name"), "w");
  EXPECT_EQ(PairField("id=1", "name"), "");
}

}  // namespace
}  // namespace keyway
