// UCX moves nothing unless it is called, but a finished send must arrive while its sender computes,
// and after its channel has closed. So one thread calls it for the channels that no one is driving.
#pragma once

#include <collectives/descriptor.hpp>

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "notifier.hpp"

namespace collectives::ucx {

class LinkSet;

class ProgressThread {
 public:
  ProgressThread() = default;
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;

  ~ProgressThread() { stop(); }

  /// Waits, for a short time at most, until peers have the messages of the closed link sets.
  void stop();

  /// Looks after `link_set` until it is closed and has finished.
  void adopt(std::shared_ptr<LinkSet> link_set);

  /// Makes the thread look at every link set again.
  Notifier& notifier() { return notifier_; }

 private:
  void run();

  Notifier notifier_;
  std::mutex mutex_;  // For the next two.
  std::vector<std::shared_ptr<LinkSet>> added_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace collectives::ucx
