#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/async/future.h"
#include "common/config/config.h"
#include "common/net/connection.h"

namespace keyway {

// Keeps asking all the Sentinels of a sentinel:// address where its primary is, and believes the
// one with the highest configuration epoch.
class SentinelWatch {
 public:
  SentinelWatch(Loop& loop, Address address, const Config& config);

  // Waits briefly for first answers. Throws ConnectionLost if no Sentinel has ever named one.
  Task<Address> Primary();
  // The same without waiting; empty while unknown.
  Address primary() const;

 private:
  struct Opinion {
    bool heard = false;  // it has answered or failed
    Address primary;
    uint64_t epoch = 0;
    std::string failure;
  };

  Task<> Follow(size_t index);

  Loop& loop_;
  const Address address_;
  const Access access_;
  std::vector<Opinion> opinions_;
  TaskSet tasks_;
};

// Connects to the first of the address's Sentinels that answers. Throws Error if none does.
Task<std::unique_ptr<Connection>> DialSentinel(Loop& loop, Address address, const Config& config);

}  // namespace keyway
