// How a thread waits for its peers: spin, then yield, then sleep.
#pragma once

#include <collectives/transport.hpp>

#include <poll.h>

#include <optional>
#include <utility>
#include <vector>

#include "base/clock.hpp"

namespace collectives::engine {

/// The descriptors that one sleep ends on.
class PollSet final : public Sleeper {
 public:
  void until_readable(int fd) override { entries_.push_back({fd, POLLIN, 0}); }
  void until_writable(int fd) override { entries_.push_back({fd, POLLOUT, 0}); }
  void at_most(std::chrono::microseconds time) override {
    longest_ = std::min<Clock::duration>(longest_, time);
  }
  void clear() {
    entries_.clear();
    longest_ = Clock::duration::max();
  }

  /// A signal may end it early.
  void sleep(Clock::duration longest);

 private:
  std::vector<pollfd> entries_;
  Clock::duration longest_ = Clock::duration::max();
};

/// What a waiting thread runs on.
enum class Core {
  own,
  shared,
  rationed,  ///< Shared through a CPU quota, which a yield on an idle core only uses up.
};

/// For a rank that has no core of its own.
Core shared_or_rationed();

/// Paces the attempts of one wait.
class Backoff {
 public:
  /// A thread that shares its core must not spin: the peer that it waits for may need that core.
  explicit Backoff(Core core) : spins_(core == Core::own ? kSpins : 0), core_(core) {}

  void reset() { attempts_ = 0; }

  /// Call after an attempt that moved nothing. Returns false once it is time to sleep instead.
  bool pause() {
    if (attempts_++ >= spins_) return yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    return true;
  }

  /// Whether it has yielded more often than a call does whose peers are on time.
  [[nodiscard]] bool has_lasted() const { return attempts_ > spins_ + kUsualYields; }

  /// Starts short, as Channel::watch promises, and grows.
  Clock::duration next_sleep();

 private:
  static constexpr long kSpins = 1000;  // Some tens of microseconds.
  static constexpr long kUsualYields = 8;

  bool yield();

  long spins_;
  Core core_;
  long attempts_ = 0;
  Instant yielding_until_;
  Clock::duration sleep_{};
};

/// The age of a wait, and what is due because of it.
class Stall {
 public:
  enum class Due { nothing, inquiry, timeout };

  void reset() { last_seen_.reset(); }

  /// After a recovery, which has dropped the report of a time-out. If it has `evicted` someone,
  /// that may have been the cause, and those who were held up need time to catch up.
  void resume(bool evicted) {
    if (std::exchange(timed_out_, false) && evicted) reset();
  }

  /// `timeout` comes once.
  Due observe(Instant now, Milliseconds timeout);

  /// As of the last observe().
  [[nodiscard]] Clock::duration waited() const { return waited_; }

 private:
  std::optional<Instant> last_seen_;
  Clock::duration waited_{};
  Clock::duration next_inquiry_{};
  bool timed_out_ = false;
};

}  // namespace collectives::engine
