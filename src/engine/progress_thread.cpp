#include "engine/progress_thread.hpp"

#include <algorithm>

#include "base/thread.hpp"
#include "engine/waiting.hpp"

namespace collectives::engine {
namespace {

/// Drops the lanes that are done. Returns whether anything moved.
bool poll_all(std::vector<std::shared_ptr<Pollable>>& lanes, Sleeper* sleeper) {
  bool moved = false;
  std::erase_if(lanes, [&](const std::shared_ptr<Pollable>& lane) {
    const Progress progress = lane->poll(sleeper);
    moved |= progress == Progress::advanced;
    return progress == Progress::done;
  });
  return moved;
}

}  // namespace

ProgressThread::~ProgressThread() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    has_news_.store(true, std::memory_order_relaxed);
  }
  notifier_.notify();
  thread_.join();
}

void ProgressThread::adopt(std::shared_ptr<Pollable> lane) {
  const std::lock_guard lock(mutex_);
  if (may_run_ && !thread_.joinable()) thread_ = start_thread(name_, [this] { run(); });
  if (std::ranges::count(adopted_, lane) == 0) adopted_.push_back(std::move(lane));
  if (!has_news_.exchange(true, std::memory_order_relaxed)) notifier_.notify();
}

bool ProgressThread::take_news(std::vector<std::shared_ptr<Pollable>>& lanes) {
  const std::lock_guard lock(mutex_);
  notifier_.silence();
  has_news_.store(false, std::memory_order_relaxed);
  for (std::shared_ptr<Pollable>& lane : adopted_) {
    if (std::ranges::count(lanes, lane) == 0) lanes.push_back(std::move(lane));
  }
  adopted_.clear();
  return !stopping_;
}

bool ProgressThread::poll_for_caller(Sleeper* sleeper) {
  const std::unique_lock lock(stand_in_mutex_, std::try_to_lock);
  if (!lock) return false;
  if (has_news_.load(std::memory_order_relaxed)) take_news(stand_in_lanes_);
  return poll_all(stand_in_lanes_, sleeper);
}

void ProgressThread::run() {
  keep_to_numa_node(numa_node_);
  std::vector<std::shared_ptr<Pollable>> lanes;
  PollSet poll_set;
  Backoff backoff(Core::shared);  // The caller is computing on it.
  while (true) {
    if (has_news_.load(std::memory_order_relaxed)) {
      if (!take_news(lanes)) return;
      backoff.reset();
    }
    if (poll_all(lanes, nullptr)) {
      backoff.reset();
    } else if (lanes.empty() || !backoff.pause()) {
      poll_set.clear();
      poll_set.until_readable(notifier_.fd());
      if (poll_all(lanes, &poll_set)) {
        backoff.reset();
      } else {
        poll_set.sleep(lanes.empty() ? std::chrono::hours(1) : backoff.next_sleep());
      }
    }
  }
}

}  // namespace collectives::engine
