#pragma once

#include <utility>

#include "base/clock.hpp"

namespace collectives::telemetry {

using Duration = Clock::duration;

/// Times the work of one lane, and the stalls in it, for the thread that drives the lane.
///
/// Reading the clock would be a tenth of a small call. So while work is brief the watch runs for
/// one piece in 251, which stands for the others, and starts late for a piece that is held up.
class Stopwatch {
 public:
  /// The start of a piece of work. Pieces may overlap.
  struct Mark {
    Instant at{};  ///< Zero if the watch was not running.
    Duration stalled{};
  };

  struct Reading {
    Instant began{};  ///< Zero for an estimate.
    Duration time{};
    Duration stalled{};

    [[nodiscard]] bool is_estimate() const { return began == Instant{}; }
  };

  [[gnu::always_inline]] Mark start(bool exactly) {
    ++pieces_;
    if (exactly || running_ || --until_sample_ == 0) return start_exactly();
    attempts_left_ = kAttemptsBeforeStall;
    return {{}, stalled_};
  }

  [[gnu::always_inline]] Reading stop(const Mark& mark) {
    --pieces_;
    return running_ ? stop_exactly(mark) : typical_;
  }

  [[nodiscard]] bool is_running() const { return running_; }

  /// stop(), for a watch that is not running.
  [[gnu::always_inline]] const Reading& stop_estimating() {
    --pieces_;
    return typical_;
  }

  // Around each attempt to move the lane. A stall lasts from the end of an attempt that moved
  // nothing to the start of one that did.

  [[gnu::always_inline]] void before_attempt() {
    if (is_stalled_) attempt_began_ = Clock::now();
  }
  [[gnu::always_inline]] void after_attempt(bool moved) {
    if (moved ? is_stalled_ : !is_stalled_ && (running_ || --attempts_left_ == 0)) {
      moved ? end_stall() : begin_stall();
    }
  }

  /// Before a sleep, which may be of any length. Does nothing in a stall, or without work.
  void begin_stall();

  /// The stall so far was for this member's own device, and is not to count.
  void excuse_stall() { stall_began_ = attempt_began_ = Clock::now(); }

  /// Since this was last asked, or the watch began to run.
  Duration take_longest_stall() { return std::exchange(longest_stall_, {}); }

 private:
  static constexpr unsigned kAttemptsBeforeStall = 64;  // They take some microseconds.

  Mark start_exactly();
  Reading stop_exactly(const Mark& mark);
  void run_from(Instant now);
  void end_stall();

  int pieces_ = 0;
  unsigned until_sample_ = 1;
  unsigned attempts_left_ = kAttemptsBeforeStall;
  bool running_ = false;
  bool is_stalled_ = false;
  Duration stalled_{};  // In all stalls that have ended.
  Reading typical_;

  Instant running_since_;
  Instant stall_began_;
  Instant attempt_began_;
  Duration longest_stall_{};
};

}  // namespace collectives::telemetry
