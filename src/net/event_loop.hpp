#pragma once

#include <collectives/descriptor.hpp>

#include <sys/epoll.h>

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/clock.hpp"
#include "base/notifier.hpp"

namespace collectives::net {

/// Calls handlers when sockets are ready or time is up. One thread at a time uses it, apart from
/// post(): the caller's during start-up, and then the control thread. A handler may destroy the
/// object that registered it.
class EventLoop {
 public:
  using Handler = std::function<void()>;

  /// Watches a descriptor for as long as it lives. It must end before the descriptor is closed.
  class Watch {
   public:
    Watch(EventLoop& loop, int fd, Handler handler);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

    /// Whether being writable calls the handler too; being readable or closed always does.
    void want_writable(bool wanted);

   private:
    EventLoop& loop_;
    int fd_;
    std::uint64_t id_;
    bool writable_ = false;
  };

  class Timer {
   public:
    explicit Timer(EventLoop& loop) : loop_(loop) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { cancel(); }

    /// Replaces what was set before.
    void set(Instant when, Handler handler);
    void set(Clock::duration delay, Handler handler) {
      set(Clock::now() + delay, std::move(handler));
    }
    void cancel() { loop_.timers_.erase(key_); }

   private:
    EventLoop& loop_;
    std::pair<Instant, std::uint64_t> key_{};
  };

  EventLoop();

  /// From any thread. Tasks run in the order posted.
  void post(Handler task);

  /// Returns whether `done` came true before the deadline.
  bool run_until(const std::function<bool()>& done, Instant deadline = Instant::max());

  // For a caller that waits in a poll() of its own: it calls run_ready() once descriptor() is
  // readable, or at next_timer().
  void run_ready() { turn(Instant{}); }
  [[nodiscard]] int descriptor() const { return epoll_.get(); }
  [[nodiscard]] Instant next_timer() const {
    return timers_.empty() ? Instant::max() : timers_.begin()->first.first;
  }

  /// From now on the loop adds one there for each handler that it calls. Null: nowhere.
  void count_events_in(std::atomic<std::uint32_t>* counter) { event_count_ = counter; }

 private:
  void turn(Instant deadline);
  void call(const Handler& handler);
  void run_posted();

  Descriptor epoll_;
  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint64_t, std::shared_ptr<Handler>> watches_;
  std::map<std::pair<Instant, std::uint64_t>, Handler> timers_;
  std::vector<epoll_event> events_;  // Of this turn.
  std::atomic<std::uint32_t>* event_count_ = nullptr;

  std::mutex mutex_;
  std::deque<Handler> posted_;
  Notifier notifier_;
  Watch notifier_watch_;
};

}  // namespace collectives::net
