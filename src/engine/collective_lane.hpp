#pragma once

#include "engine/admission_barrier.hpp"
#include "engine/lane.hpp"
#include "engine/transaction.hpp"

namespace collectives::engine {

/// Runs a group's collective calls, one at a time, in the order in which they were made.
class CollectiveLane final : public Lane {
 public:
  /// Without `device`, no call may be on device memory.
  CollectiveLane(Setup setup, std::shared_ptr<Executor> device);

  /// A blocking call. With nothing queued before it, it runs on this thread with no task and no
  /// lock. The result is valid until the next call.
  const Ending& run(std::span<const Call> calls);

  /// The same for one call, which repeat() may know by that key from then on.
  const Ending& run(const Call& call, const CallKey& key);

  /// The short way for a blocking call that is known: it is not checked or planned again. Null,
  /// with nothing done, if the call must go to run().
  const Ending* repeat(const CallKey& key, const void* in, void* out);

  /// For the thread that makes the calls.
  [[nodiscard]] std::uint64_t next_number() const {
    return calls_without_task_ + tasks_given() + 1;
  }

  // Only while no task is pending.

  /// The view in which the last call ended.
  [[nodiscard]] const control::SharedView& last_view() const { return transaction_.ending().view; }
  [[nodiscard]] std::uint64_t calls_made() const { return transaction_.number(); }
  [[nodiscard]] std::vector<MemberId> partners() const { return transaction_.partners(); }
  telemetry::History take_history() { return meter().take_history(); }

 private:
  void start(const std::shared_ptr<Task>& task) override { queue_.push_back(task); }
  bool advance() override;
  bool read_ahead() override;
  void on_news(const control::News& news) override;
  void resume(bool evicted) override { stall_.resume(evicted); }
  std::vector<MemberId> watch(Sleeper& sleeper) override;
  std::vector<std::shared_ptr<Task>> abandon() override;
  void count(const Task& task, const telemetry::Meter::Reading& reading, bool failed) override {
    count(std::get<std::vector<Call>>(task.work), reading, failed);
  }

  void count(std::span<const Call> calls, const telemetry::Meter::Reading& reading, bool failed);
  const Ending& drive_call(std::span<const Call> calls, const telemetry::Meter::Mark& mark);
  const Ending& take_over(const KnownCall& known, const void* in, void* out, std::size_t unfinished,
                          const telemetry::Meter::Mark& mark);
  void begin_call();
  bool advance_call();
  void tell_observer();
  void report_mismatch(const Mismatch& mismatch);
  [[nodiscard]] const Call& current() const { return calls_[transaction_.position()]; }
  [[nodiscard]] std::string title() const;

  Transaction transaction_;
  AdmissionBarrier admission_;
  std::uint64_t calls_without_task_ = transaction_.number();
  std::span<const Call> calls_;  // The call to run now.
  bool started_ = false;
  bool is_watched_ = false;  // The observer is yet to hear of it.
  Stall stall_;
  bool awaits_own_device_ = false;

  std::deque<std::shared_ptr<Task>> queue_;
  bool abandoned_ = false;
  Ending slow_ending_;  // For run(), where the transaction's own will not do.
};

}  // namespace collectives::engine
