#pragma once

#include <functional>
#include <latch>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "common/async/future.h"
#include "proxy/server/worker.h"

namespace keyway {

// The workers and their threads. It belongs to the main thread.
class WorkerPool {
 public:
  using Done = std::function<void()>;

  // Fills in `process.worker_loops`, and starts the threads.
  WorkerPool(Process& process, const std::shared_ptr<const Config>& config);
  ~WorkerPool();

  // Destroys the workers. Their loops stay, so that a late Post to one is harmless.
  void Stop();

  // These call `work` on a worker's own thread. Posts to one worker keep their order.
  void Post(size_t index, std::function<void(Worker&)> work);
  void PostToAll(const std::function<void(Worker&)>& work);
  // Ends on the main loop, once `work` has called its second argument.
  Future<> Await(size_t index, std::function<void(Worker&, Done)> work);
  // Ends on the main loop, once `work` has returned.
  Future<> Call(size_t index, std::function<void(Worker&)> work);

  // Hands a client to each worker in turn. Call it on the first worker's thread.
  void Deal(const Arrival& arrival);

  size_t size() const { return threads_.size(); }
  Loop& first_loop() { return *threads_.front().loop; }

 private:
  struct Thread {
    std::optional<Loop> loop{std::in_place};
    Worker* worker = nullptr;  // lives on the thread's stack
    std::thread thread;
  };

  void Run(Thread& thread, const std::shared_ptr<const Config>& config);

  Process& process_;
  std::vector<Thread> threads_;
  std::latch workers_gone_;
  std::latch loops_unused_{1};
  size_t next_ = 0;
};

}  // namespace keyway
