#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <variant>

#include "base/interruption.hpp"
#include "control/state/supervisor.hpp"
#include "engine/call.hpp"
#include "engine/links.hpp"
#include "engine/progress_thread.hpp"
#include "engine/waiting.hpp"
#include "telemetry/meter.hpp"

namespace collectives::engine {

/// Work that a caller has handed to a lane.
struct Task {
  explicit Task(std::variant<std::vector<Call>, Transfer> what) : work(std::move(what)) {}

  [[nodiscard]] bool finished() const { return has_ended.load(std::memory_order_acquire); }

  std::variant<std::vector<Call>, Transfer> work;
  std::optional<telemetry::Meter::Mark> began;  ///< From when the driver begins it until it ends.
  std::size_t slot = 0;                         ///< In the WaitList that has it.
  std::function<void()> before_end;             ///< Called while the buffers are still the lane's.
  Ending ending;
  std::uint64_t failure = 0;           ///< Its place among the lane's failed tasks, from 1.
  std::atomic<bool> has_ended{false};  ///< Releases the ending, and the buffers to the caller.
};

inline const Transfer& transfer_of(const Task& task) { return std::get<Transfer>(task.work); }
inline Transfer& transfer_of(Task& task) { return std::get<Transfer>(task.work); }

/// A stream of work over channels of its own, which one thread at a time drives: a caller that
/// waits for a task, or else the progress thread. A task fails only after the channels that it used
/// are closed, so that nothing touches its buffers any more.
class Lane : public Pollable, public std::enable_shared_from_this<Lane> {
 public:
  struct Setup {
    control::SharedView view;
    std::shared_ptr<control::Supervisor> supervisor;
    std::shared_ptr<Network> network;
    ProgressThread& progress_thread;
    Interrupted interrupted;
    telemetry::Sinks sinks;
    std::function<void()> while_waiting{};
  };

  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  virtual ~Lane() = default;

  /// Queues the task, to progress in the background.
  void submit(const std::shared_ptr<Task>& task);

  /// Queues the task and waits for it.
  const Ending& complete(const std::shared_ptr<Task>& task);

  /// Drives the lane until the task is finished.
  void settle(const Task& task);

  /// The same, for a caller that will see the task's error.
  const Ending& wait(const Task& task);

  /// Drives the lane until it has no task.
  void drain();

  /// The first error, since this was last asked, of a task that no one has waited for.
  std::optional<Error> take_unseen_error();

  /// Does nothing if another thread drives the lane.
  Progress poll(Sleeper* sleeper) final { return attempt_once(sleeper, /*stands_in=*/false); }

  /// The same for a caller, who may have to move the job's other lanes too.
  void test() { attempt_once(nullptr, /*stands_in=*/true); }

  /// For a caller whose stack unwinds: ends its part in the group if a task is pending.
  void give_up();

  [[nodiscard]] bool is_elastic() const { return supervisor_->elastic(); }
  [[nodiscard]] bool has_pending() const { return pending_.load() != 0; }

  /// Whether a task is pending, or a thread is still finishing one.
  [[nodiscard]] bool busy() const { return busy_.load(std::memory_order_acquire); }

  /// Closes the channels for good. Tasks may be pending only if the group has been aborted.
  void close();

 protected:
  Lane(control::LaneId id, const Setup& setup);

  // What a kind of lane implements. These are called by the driver alone, and may throw.

  /// Only queues the task, since the lane's mutex is held.
  virtual void start(const std::shared_ptr<Task>& task) = 0;

  /// Returns whether anything moved.
  virtual bool advance() = 0;
  virtual bool read_ahead() { return false; }

  virtual void on_news(const control::News& news) = 0;

  /// See Stall::resume().
  virtual void resume(bool evicted) = 0;

  /// Prepares a sleep, reports waits that have grown long, and returns the members waited for.
  virtual std::vector<MemberId> watch(Sleeper& sleeper) = 0;

  /// Forgets all work and every channel, and returns the tasks that were pending.
  virtual std::vector<std::shared_ptr<Task>> abandon() = 0;

  /// Tells the meter of a task that has begun, and now ends.
  virtual void count(const Task& task, const telemetry::Meter::Reading& reading, bool failed) = 0;

  /// Whether a caller drives the lane, which then does not pause between its attempts.
  [[nodiscard]] bool is_attended() const { return is_attended_; }

  /// How many it has ever been given. For the thread that gives them.
  [[nodiscard]] std::uint64_t tasks_given() const { return tasks_given_; }

  void finish(const std::shared_ptr<Task>& task, Ending ending);

  /// For a report that will end in an abort or a recovery. The lane only waits for that.
  void halt(control::Report report);
  void time_out(std::string call, std::vector<MemberId> awaited, Milliseconds timeout);

  /// Whether new work may begin: see Supervisor::holds_lease(). Any eviction that the lease was
  /// renewed after shows as news.
  [[nodiscard, gnu::always_inline]] bool may_start() const {
    return supervisor_->holds_lease(coarse_now()) && !supervisor_->has_news(id_);
  }

  [[nodiscard]] bool is_halted() const { return halted_; }

  /// Waits spin only where this member has a core to itself.
  void pace_for(const control::GroupView& view) {
    core_ = view.roster->ranks_per_core(view.self()) <= 1 ? Core::own : shared_or_rationed();
    meter_.set_crowded(core_ != Core::own);
  }

  /// The loop of every wait. `attempt` is advance(), named so that it can be inlined.
  template <typename Attempt, typename Done>
  void drive(Attempt attempt, const Done& done) {
    Backoff backoff(core_);
    bool slept = false;
    while (!done()) {
      if (step(attempt) || progress_thread_.stand_in()) {
        backoff.reset();
      } else if (!backoff.pause()) {
        slept = true;
        sleep(backoff);
      } else if (backoff.has_lasted() && while_waiting_) [[unlikely]] {
        while_waiting_();
      }
    }
    if (slept) [[unlikely]] {
      supervisor_->set_awaited(id_, {}, {});
    }
  }

  /// Waits only for as long as peers that are on time take, and while there is no news. `attempt`
  /// returns whether the work is done, and so does this. If not, drive() must follow.
  template <typename Attempt>
  [[gnu::always_inline]] bool drive_briefly(Attempt attempt) {
    try {
      for (Backoff backoff(core_); !attempt();) {
        if (!pause_briefly(backoff)) return false;
      }
    } catch (...) {
      report_own_fault();
      return false;
    }
    meter_.stopwatch().after_attempt(/*moved=*/true);
    return true;
  }

  template <typename Attempt>
  bool step(Attempt attempt) {
    meter_.stopwatch().before_attempt();
    if (supervisor_->has_news(id_)) [[unlikely]] {
      take_news();
      return true;
    }
    bool moved = false;
    try {
      if (!halted_) {
        if (has_submitted_.load(std::memory_order_relaxed)) take_submitted();
        moved = attempt() || (++idle_attempts_ % kAttemptsBetweenReadAheads == 0 && read_ahead());
      }
    } catch (...) {
      report_own_fault();
    }
    meter_.stopwatch().after_attempt(moved);
    return moved;
  }

  /// For work outside step(). If it throws, this member cannot go on.
  void guard(const auto& work) {
    try {
      work();
    } catch (...) {
      report_own_fault();
    }
  }

  [[nodiscard]] control::Supervisor& supervisor() const { return *supervisor_; }
  [[nodiscard]] Network& network() const { return *network_; }
  [[nodiscard]] telemetry::Meter& meter() { return meter_; }

 private:
  static constexpr unsigned kAttemptsBetweenReadAheads = 256;
  static constexpr std::chrono::microseconds kLongestSleepWithOtherWork{100};

  void enqueue(const std::shared_ptr<Task>& task);
  Progress attempt_once(Sleeper* sleeper, bool stands_in);
  bool pause_briefly(Backoff& backoff);
  void take_submitted();
  void take_news();
  void drive_until(const std::function<bool()>& done);
  void attend(const std::function<bool()>& done);
  void stop_driving();
  std::vector<MemberId> prepare_sleep(Sleeper& sleeper);
  void sleep(Backoff& backoff);
  void heed_interruption();
  void fail_all();
  void report_own_fault();

  const control::LaneId id_;
  const std::shared_ptr<control::Supervisor> supervisor_;
  const std::shared_ptr<Network> network_;  // Usable until close().
  ProgressThread& progress_thread_;         // Lives until close().
  const Interrupted interrupted_;
  const std::function<void()> while_waiting_;

  // The driver's own.
  Core core_ = Core::shared;
  std::uint64_t recoveries_ = 0;
  std::uint64_t evictions_ = 0;
  PollSet poll_set_;
  bool halted_ = false;
  std::vector<MemberId> overdue_;  // Whom it was waiting for, if it halted for a time-out.
  bool has_failed_ = false;        // It is halted for good.
  unsigned idle_attempts_ = 0;
  bool is_attended_ = false;
  telemetry::Meter meter_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Task>> submitted_;  // Tasks that no driver has started.
  std::atomic<std::size_t> pending_{0};  // Changed under the mutex; drain() reads it without.
  std::map<std::uint64_t, std::shared_ptr<Task>> failed_;  // No one may have waited for these.
  std::uint64_t failures_ = 0;
  std::uint64_t tasks_given_ = 0;
  int waiters_ = 0;
  bool driven_ = false;
  bool closed_ = false;
  std::atomic<bool> has_submitted_{false};  // A hint; the mutex orders the tasks.
  std::atomic<bool> busy_{false};           // Clearing it releases the driver's state.
};

}  // namespace collectives::engine
