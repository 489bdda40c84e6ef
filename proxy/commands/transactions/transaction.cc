// MULTI and DISCARD. Commands are queued in the proxy, and no shard sees them until EXEC.

#include "proxy/commands/transactions/transaction.h"

#include "proxy/commands/base/rules.h"
#include "proxy/commands/pubsub/publish.h"
#include "proxy/commands/scripts/scripts.h"
#include "proxy/commands/ways/ways.h"

namespace keyway {
namespace {

Task<std::string> Multi(const Call& call) {
  if (call.session.transaction) co_return "-ERR MULTI calls can not be nested\r\n";
  call.session.transaction = std::make_unique<Transaction>();
  co_return std::string(resp::kOk);
}

Task<std::string> Discard(const Call& call) {
  if (!call.session.transaction) co_return "-ERR DISCARD without MULTI\r\n";
  call.session.EndTransaction();
  co_return std::string(resp::kOk);
}

constexpr std::array kTransactionRules = {
    Rule{"multi", AnswerLocally, Multi, InMulti::kNow},
    Rule{"discard", AnswerLocally, Discard, InMulti::kNow},
};

// The error for a command that may not be queued, or "".
std::string CheckQueuing(const Call& call) {
  if (call.command.rule->in_multi == InMulti::kRefuse) return Refusal(call.command);
  if (IsPublish(call.command) && IsReservedChannel(call.args[1])) {
    return std::string(kReservedChannel);
  }
  if (std::string error = CheckScript(call); !error.empty()) return error;
  const size_t limit =
      std::min(call.context().config->limits.request_bytes,
               call.topology().facts.max_request_bytes / 2);  // servers count it twice
  if (call.session.transaction->requests.size() + call.wire.bytes.size() <= limit) return "";
  return resp::ErrorReply("ERR transaction of over " + std::to_string(limit) + " bytes");
}

}  // namespace

Rules TransactionRules() { return kTransactionRules; }

Outcome Enqueue(const Call& call) {
  Transaction& transaction = *call.session.transaction;
  if (const std::string error = CheckQueuing(call); !error.empty()) {
    transaction = {.aborted = true};
    return call.Answer(error);
  }
  if (!transaction.aborted) {
    transaction.requests += call.wire.bytes;
    transaction.commands.push_back(&call.command);
  }
  return call.Answer("+QUEUED\r\n");
}

std::string Discarded(std::string_view cause) {
  return resp::ErrorReply("EXECABORT Transaction discarded because of: " + std::string(cause));
}

}  // namespace keyway
