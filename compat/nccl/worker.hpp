#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

namespace collectives::nccl {

/// A thread that runs tasks in order. Whatever may wait for a peer runs on one, since the caller's
/// thread may own that peer too.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// The first task starts the thread. Throws after stop().
  std::future<void> post(std::packaged_task<void()> task);

  /// Makes the library give up every wait of this worker, from now on.
  void interrupt() { is_interrupted_ = true; }

  /// Waits for the tasks that have been posted. One thread at a time may call it.
  void stop();

  /// For Options::interrupted, which the thread that waits calls.
  static bool is_this_thread_interrupted();

 private:
  void serve();

  std::atomic<bool> is_interrupted_{false};  // Orders nothing.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::packaged_task<void()>> tasks_;
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace collectives::nccl
