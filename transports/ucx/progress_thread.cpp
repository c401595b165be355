#include "progress_thread.hpp"

#include <collectives/standard_streams.hpp>

#include <system_error>

#include "library.hpp"
#include "link_set.hpp"

namespace collectives::ucx {
namespace {

// A living peer answers within a few ticks, and a dead one's socket ends. This is for the frozen.
constexpr std::chrono::seconds kLongestLastWait{2};

}  // namespace

void ProgressThread::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  notifier_.notify();
  if (thread_.joinable()) thread_.join();
}

void ProgressThread::adopt(std::shared_ptr<LinkSet> link_set) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) {
    const SignalsBlocked blocked;
    try {
      thread_ = std::thread([this] { run(); });
    } catch (const std::system_error& error) {
      throw system_error("start a thread", error.code().value());
    }
  }
  added_.push_back(std::move(link_set));
  notifier_.notify();
}

void ProgressThread::run() {
  std::vector<std::shared_ptr<LinkSet>> link_sets;
  std::optional<Clock::time_point> last_moment;
  PollSet poll_set;
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      for (auto& link_set : std::exchange(added_, {})) link_sets.push_back(std::move(link_set));
      if (stopping_ && !last_moment) last_moment = Clock::now() + kLongestLastWait;
    }
    poll_set.events.assign(1, {notifier_.fd(), POLLIN, 0});
    poll_set.longest = last_moment ? kTick : PollSet::kForever;
    poll_set.owes_messages = false;
    reserve_standard_streams();  // UCX opens a timer when a worker is armed.
    std::erase_if(link_sets, [&](const auto& link_set) { return !link_set->progress(poll_set); });
    if (last_moment && (!poll_set.owes_messages || Clock::now() > *last_moment)) return;

    poll(poll_set.events.data(), poll_set.events.size(),
         static_cast<int>(poll_set.longest.count()));
    if (poll_set.events.front().revents != 0) notifier_.silence();
  }
}

}  // namespace collectives::ucx
