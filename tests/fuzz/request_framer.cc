// Whatever a client sends, and however it is cut up, it means the same requests. Each of them is
// within the limits, and goes to a shard as exactly its arguments.

#include "common/resp/request_framer.h"

#include "common/base/error.h"
#include "common/resp/encode.h"
#include "tests/fuzz/pieces.h"

namespace keyway {
namespace {

using Status = RequestFramer::Status;

// Each request's bytes for a shard and its size in the input, and then the error if there is one.
using Outcome = std::vector<std::pair<std::string, size_t>>;

void Check(const Request& request, std::string_view input, const RequestLimits& limits) {
  Require(request.input_bytes > 0 && request.input_bytes <= input.size(), "input is consumed");
  if (request.args.empty()) return;
  Require(request.wire == resp::Encode(request.args), "a shard gets exactly the arguments");
  std::string_view wire = request.wire;
  Require(TakeRequest(wire) == request.args && wire.empty(), "a request reads back");
  if (input[0] != '*') return;
  Require(limits.logged_in || request.args.size() <= 10, "strangers send few arguments");
  size_t total = 0;
  for (const std::string_view argument : request.args) {
    Require(argument.size() <= limits.max_bulk_bytes, "an argument is within its limit");
    total += argument.size();
  }
  Require(total <= limits.max_request_bytes, "a request is within its limit");
}

// Takes the requests that `input` holds. Returns false after an error.
bool Take(RequestFramer& framer, std::string_view& input, const RequestLimits& limits,
          Outcome& outcome) {
  for (Request request;;) {
    const Status status = framer.Next(input, limits, request);
    if (status == Status::kIncomplete) return true;
    if (status == Status::kError) {
      const std::string reply = resp::ErrorReply(request.error);
      Require(reply.find_first_of("\r\n") == reply.size() - 2, "an error is one line");
      outcome.emplace_back(reply, 0);
      return false;
    }
    Check(request, input, limits);
    outcome.emplace_back(request.wire, request.input_bytes);
    input.remove_prefix(request.input_bytes);
  }
}

void Run(Pieces pieces, const RequestLimits& limits) {
  Outcome at_once;
  RequestFramer first;
  std::string_view whole = pieces.whole();
  Take(first, whole, limits, at_once);

  Outcome in_pieces;
  RequestFramer second;
  while (pieces.Arrive()) {
    std::string_view rest = pieces.unread();
    if (!Take(second, rest, limits, in_pieces)) break;
    pieces.Consume(pieces.unread().size() - rest.size());
  }
  Require(at_once == in_pieces, "the cuts do not matter");
}

}  // namespace
}  // namespace keyway

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  keyway::RequestLimits limits{.logged_in = (data[0] & 0x10) == 0};
  if ((data[0] & 0x20) != 0) limits.max_bulk_bytes = 12;
  if ((data[0] & 0x40) != 0) limits.max_request_bytes = 60;
  keyway::Run({data, size}, limits);
  return 0;
}
