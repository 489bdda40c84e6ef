#include "proxy/server/worker_pool.h"

#include <pthread.h>

namespace keyway {

WorkerPool::WorkerPool(Process& process, const std::shared_ptr<const Config>& config)
    : process_(process), threads_(config->workers), workers_gone_(config->workers) {
  for (Thread& thread : threads_) process.worker_loops.push_back(&*thread.loop);
  for (Thread& thread : threads_) {
    thread.thread = std::thread([this, &thread, config] { Run(thread, config); });
  }
}

WorkerPool::~WorkerPool() {
  Stop();
  loops_unused_.count_down();
  for (Thread& thread : threads_) thread.thread.join();
}

void WorkerPool::Run(Thread& thread, const std::shared_ptr<const Config>& config) {
  pthread_setname_np(pthread_self(), "keyway-worker");
  {
    Worker worker(*thread.loop, process_, config);
    thread.worker = &worker;
    thread.loop->Run();
  }
  workers_gone_.count_down();
  loops_unused_.wait();
  thread.loop.reset();  // here, since its cancelled writes hold blocks of this thread
}

void WorkerPool::Stop() {
  for (Thread& thread : threads_) thread.loop->Post([&thread] { thread.loop->Stop(); });
  workers_gone_.wait();
}

void WorkerPool::Post(size_t index, std::function<void(Worker&)> work) {
  Thread& thread = threads_[index];
  thread.loop->Post([&thread, work = std::move(work)] { work(*thread.worker); });
}

void WorkerPool::PostToAll(const std::function<void(Worker&)>& work) {
  for (size_t index = 0; index < size(); ++index) Post(index, work);
}

Future<> WorkerPool::Await(size_t index, std::function<void(Worker&, Done)> work) {
  const Promise<> promise;
  Future<> future = promise.future();
  const Done done = [&loop = *process_.main_loop, promise] {
    loop.Post([promise] { promise.Set(); });
  };
  Post(index, [work = std::move(work), done](Worker& worker) { work(worker, done); });
  return future;
}

Future<> WorkerPool::Call(size_t index, std::function<void(Worker&)> work) {
  return Await(index, [work = std::move(work)](Worker& worker, const Done& done) {
    work(worker);
    done();
  });
}

void WorkerPool::Deal(const Arrival& arrival) {
  const size_t index = std::exchange(next_, (next_ + 1) % size());
  if (index == 0) {
    threads_.front().worker->Serve(arrival);
  } else {
    Post(index, [arrival](Worker& worker) { worker.Serve(arrival); });
  }
}

}  // namespace keyway
