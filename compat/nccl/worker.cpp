#include "worker.hpp"

#include <pthread.h>

#include <csignal>

#include "errors.hpp"

namespace collectives::nccl {
namespace {

thread_local constinit const Worker* this_worker = nullptr;

}  // namespace

std::future<void> Worker::post(std::packaged_task<void()> task) {
  const std::lock_guard lock(mutex_);
  if (is_stopped_) fail(Result::invalid_usage, "the communicator has been destroyed or aborted.");
  if (!thread_.joinable()) thread_ = std::thread(&Worker::serve, this);
  changed_.notify_one();
  return tasks_.emplace_back(std::move(task)).get_future();
}

void Worker::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  changed_.notify_one();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

bool Worker::is_this_thread_interrupted() {
  return this_worker != nullptr && this_worker->is_interrupted_;
}

void Worker::serve() {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);
  pthread_setname_np(pthread_self(), "coll-nccl");
  this_worker = this;
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return is_stopped_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    std::packaged_task<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace collectives::nccl
