#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/net/connection.h"
#include "tools/keywayctl/copy/backlog.h"
#include "tools/keywayctl/copy/ends.h"

namespace keyway {

// Hears what happens behind a copy's back: writes on the source, which it adds to the backlog, and
// anything on either server that voids the copy.
class Watch {
 public:
  // Takes a RESP3 connection to each server.
  Watch(Ends& ends, Backlog& backlog, std::unique_ptr<Connection> source,
        std::unique_ptr<Connection> target);

  Task<> Start();
  // The source reports no more.
  void Stop();

  // Afterwards the backlog has every write that the source had answered before.
  Task<> Drain();
  // Asks the target whether it still has all that it was sent. Throws CopyVoided.
  Task<> VerifyTarget();
  // Throws CopyVoided for what is known already.
  void ThrowIfVoided() const;
  // Call it now and then. It keeps the servers' `timeout` from closing the connections, and finds
  // a voided copy early.
  void Poll();

 private:
  void OnSourcePush(const Reply& push);
  Task<> InspectTarget();
  Task<> Subscribe();
  void Void(const Connection& server, std::string_view what);

  Ends& ends_;
  Backlog& backlog_;
  std::unique_ptr<Connection> source_;
  std::unique_ptr<Connection> target_;
  bool started_ = false;
  bool subscribed_ = false;
  std::optional<int64_t> bitfield_calls_;  // when the source first refused the subscription
  int64_t evictions_ = 0;
  std::string voided_;
  Task<> inspection_;
};

}  // namespace keyway
