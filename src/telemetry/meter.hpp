#pragma once

#include "telemetry/journal.hpp"
#include "telemetry/lateness.hpp"

namespace collectives::telemetry {

/// Where one communicator's figures go.
struct Sinks {
  std::shared_ptr<Journal> journal;
  std::shared_ptr<CounterSet> counter_set;
  std::string name;
};

/// Counts, times and traces the work of one lane, for the thread that drives it. For a brief call
/// that is not traced, it reads no clock and takes no lock.
class Meter {
 public:
  using Mark = Stopwatch::Mark;
  using Reading = Stopwatch::Reading;

  /// How a call ended. Of a batch, it is the last collective.
  struct Ended {
    Activity activity;
    std::uint64_t number;
    std::uint64_t bytes;
    bool failed;
    bool is_shared;  ///< Every member of the view has made it.
  };

  explicit Meter(Sinks sinks);

  /// On a crowded host any attempt may lose the processor for long, and the clock costs little.
  void set_crowded(bool crowded) { is_always_exact_ = crowded || trace_ != nullptr; }

  [[nodiscard]] Stopwatch& stopwatch() { return stopwatch_; }

  /// For work on that many bytes. Each mark must be given to stopwatch().stop().
  [[gnu::always_inline]] Mark start(std::size_t bytes) {
    return stopwatch_.start(is_always_exact_ || bytes > kBriefBytes);
  }

  /// The caller on this thread has waited for that long.
  [[gnu::always_inline]] void count_wait(const Reading& reading) {
    uncounted_.time += reading.time;
    if (!reading.is_estimate()) flush_waits(reading);
  }

  /// Others have held this member up. count_call() does it for a collective. A send or a receive
  /// may be posted long before it is needed, and so counts only while a caller waits for it.
  [[gnu::always_inline]] void count_blocked(const Reading& reading) {
    if (is_background()) [[unlikely]] {
      return;
    }
    uncounted_.stalled += reading.stalled;
    if (!reading.is_estimate()) goodput_.add_blocked(std::exchange(uncounted_.stalled, {}));
  }

  /// A collective has run to its end. Its call may have more of them, or be made again.
  [[gnu::always_inline]] void count_run(const control::SharedView& view, Activity activity,
                                        const SharedFootprint& footprint) {
    add(counts_for(view), activity, *footprint);
    if (trace_ != nullptr) keep_run(activity, footprint);
  }

  /// One of a batch that is not its last.
  void count_part(const control::SharedView& view, Activity activity) {
    counts_for(view)[activity].calls.add(1);
  }

  [[gnu::always_inline]] void count_call(const control::SharedView& view, const Ended& call,
                                         const Reading& reading) {
    add(counts_for(view)[call.activity], reading);
    count_blocked(reading);
    if (call.is_shared && !call.failed && history_.add(reading.stalled)) close_stretch();
    if (trace_ != nullptr) trace_call(call, reading);
  }

  /// All of the above for a blocking call of one collective that has succeeded. Stops the watch.
  [[gnu::always_inline]] void count_repeat(const control::SharedView& view, Activity activity,
                                           std::uint64_t number, const SharedFootprint& footprint,
                                           const Mark& mark) {
    if (stopwatch_.is_running() || view != view_ || is_internal_ || history_.is_stretch_ending())
        [[unlikely]] {
      return count_repeat_in_full(view, activity, number, footprint, mark);
    }
    // With an estimate, which is never traced, nothing but sums changes.
    const Reading& reading = stopwatch_.stop_estimating();
    add(*counts_, activity, *footprint);
    add((*counts_)[activity], reading);
    uncounted_.time += reading.time;
    uncounted_.stalled += reading.stalled;
    history_.add(reading.stalled);
  }

  /// `peer` is a rank of `view`, or -1 if a receive from any rank found none.
  void count_transfer(const control::SharedView& view, bool is_send, int peer, std::uint64_t bytes,
                      bool failed, const Reading& reading);

  /// Of the calls since this was last asked, or since the group last changed.
  History take_history() { return std::exchange(history_, {}); }

 private:
  static constexpr std::size_t kBriefBytes = 4096;

  [[gnu::always_inline]] LaneCounts& counts_for(const control::SharedView& view) {
    if (view != view_) [[unlikely]] {
      turn_to(view);
    }
    return *counts_;
  }

  [[gnu::always_inline]] static void add(LaneCounts& counts, Activity activity,
                                         const Footprint& footprint) {
    counts[activity].bytes_sent.add(footprint.sent_bytes);
    for (const auto [rank, bytes] : footprint.flows) counts.bytes_to[rank].add(bytes);
  }

  [[gnu::always_inline]] static void add(LaneCounts::Row& row, const Reading& reading) {
    row.calls.add(1);
    row.time_ns.add(std::chrono::nanoseconds(reading.time).count());
    row.waiting_ns.add(std::chrono::nanoseconds(reading.stalled).count());
  }

  /// Whether this is the library's own work for rank replacement, which either overlaps a step or
  /// is part of a recovery. Its waits say nothing of who is late.
  [[gnu::always_inline]] [[nodiscard]] bool is_background() const {
    return is_internal_ && (!goodput_.follows_this_thread() || goodput_.is_recovering());
  }

  void count_repeat_in_full(const control::SharedView& view, Activity activity,
                            std::uint64_t number, const SharedFootprint& footprint,
                            const Mark& mark);
  void turn_to(const control::SharedView& view);
  void flush_waits(const Reading& reading);
  void close_stretch();
  void keep_run(Activity activity, const SharedFootprint& footprint);
  void trace_call(const Ended& call, const Reading& reading);
  [[nodiscard]] Duration blocked() const { return goodput_.blocked() + uncounted_.stalled; }

  Stopwatch stopwatch_;
  GoodputTracker& goodput_;
  TraceQueue* const trace_;
  const bool is_internal_;
  bool is_always_exact_;
  Reading uncounted_;  // Brief waits that the goodput tracker has not been told of.
  control::SharedView view_;
  std::shared_ptr<LaneCounts> counts_;
  History history_;

  const Sinks sinks_;
  std::shared_ptr<const NamedView> traced_view_;
  std::vector<CallEntry> runs_;  // Of the call that is under way, if it is traced.
  std::uint64_t last_traced_number_ = 0;
};

/// Counting may run out of memory, which must not change how a call ends.
[[gnu::always_inline]] inline void count_if_possible(const auto& count) noexcept {
  try {
    count();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace collectives::telemetry
