#include "net/event_loop.hpp"

#include <collectives/standard_streams.hpp>

#include <cerrno>

namespace collectives::net {
namespace {

Descriptor open_epoll() {
  Descriptor epoll = open_descriptor([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (!epoll) throw system_error("make an epoll descriptor", errno);
  return epoll;
}

}  // namespace

EventLoop::Watch::Watch(EventLoop& loop, int fd, Handler handler)
    : loop_(loop), fd_(fd), id_(++loop.last_id_) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = id_}};
  if (epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_ADD, fd_, &event) != 0) {
    throw system_error("watch a socket", errno);
  }
  loop_.watches_.emplace(id_, std::make_shared<Handler>(std::move(handler)));
}

EventLoop::Watch::~Watch() {
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  loop_.watches_.erase(id_);
}

void EventLoop::Watch::want_writable(bool wanted) {
  if (std::exchange(writable_, wanted) == wanted) return;
  epoll_event event{.events = wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, .data = {.u64 = id_}};
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_MOD, fd_, &event);
}

void EventLoop::Timer::set(Instant when, Handler handler) {
  cancel();
  key_ = {when, ++loop_.last_id_};
  loop_.timers_.emplace(key_, std::move(handler));
}

EventLoop::EventLoop()
    : epoll_(open_epoll()), notifier_watch_(*this, notifier_.fd(), [this] { run_posted(); }) {}

void EventLoop::post(Handler task) {
  {
    const std::lock_guard lock(mutex_);
    posted_.push_back(std::move(task));
  }
  notifier_.notify();
}

bool EventLoop::run_until(const std::function<bool()>& done, Instant deadline) {
  while (!done()) {
    if (Clock::now() >= deadline) return false;
    turn(deadline);
  }
  return true;
}

void EventLoop::turn(Instant deadline) {
  if (!timers_.empty()) deadline = std::min(deadline, timers_.begin()->first.first);
  const auto wait = std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours(1));
  events_.resize(watches_.size());
  const int ready = epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()),
                               static_cast<int>(std::chrono::ceil<Milliseconds>(wait).count()));
  for (int i = 0; i < ready; ++i) {
    const std::uint64_t id = events_[i].data.u64;  // A copy, since the struct is packed.
    const auto watch = watches_.find(id);
    if (watch == watches_.end()) continue;
    const std::shared_ptr<Handler> handler = watch->second;
    call(*handler);
  }

  // All sockets come first: an answer that has arrived is not late because this thread was.
  const Instant now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first.first <= now) {
    call(timers_.extract(timers_.begin()).mapped());
  }
}

void EventLoop::call(const Handler& handler) {
  if (event_count_ != nullptr) event_count_->fetch_add(1, std::memory_order_relaxed);
  handler();
}

void EventLoop::run_posted() {
  notifier_.silence();
  // One at a time, so that a task that throws does not take the others with it. Those posted
  // meanwhile wait for the next turn, or a busy poster could keep sockets and timers from theirs.
  std::unique_lock lock(mutex_);
  for (std::size_t left = posted_.size(); left != 0 && !posted_.empty(); --left) {
    const Handler task = std::move(posted_.front());
    posted_.pop_front();
    lock.unlock();
    try {
      call(task);
    } catch (...) {
      notifier_.notify();
      throw;
    }
    lock.lock();
  }
}

}  // namespace collectives::net
