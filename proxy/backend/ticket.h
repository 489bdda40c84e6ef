#pragma once

#include <cstdint>

#include "common/net/buffer.h"
#include "common/slots/slot.h"

namespace keyway {

class Caller;

// Where a reply goes. It must live until every request that names it has been answered.
class Receiver {
 public:
  // Called exactly once for each request: with its replies, or with one error if the link failed.
  virtual void OnReply(uint32_t tag, const Frame& reply) = 0;
  // For whom a redirect is followed. With null, the receiver gets the redirect itself.
  virtual Caller* caller() = 0;

 protected:
  ~Receiver() = default;
};

// What a link must know to send a request and deliver the answer.
struct Envelope {
  Receiver* receiver = nullptr;  // with null, the reply is dropped
  uint32_t tag = 0;              // means something only to the receiver
  Slot slot = 0;
  bool sealed = false;  // see Seal
  // A block of several commands is answered with all their replies at once.
  uint32_t replies = 1;
};

// A request that has been sent and not yet answered.
struct Ticket {
  Envelope envelope;
  uint32_t sent_at = 0;  // Context::micros
  Slice request;
};

}  // namespace keyway
