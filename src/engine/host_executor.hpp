#pragma once

#include "engine/executor.hpp"
#include "engine/plan_runner.hpp"

namespace collectives::engine {

/// Finds the plan of each collective, and runs it on the thread that drives the lane.
class HostExecutor final : public Executor {
 public:
  bool is_settled() override { return true; }
  void start(EpochContext& epoch, const Work& work) override;

  /// Takes over one collective from a ShortRun, which has entered it in the log.
  void take_over(EpochContext& epoch, const Work& work, std::size_t unfinished);

  /// A collective of the library's own, which is neither counted nor undone. In the log it stands
  /// as `logged_as`, in the call with that number.
  void start_internal(EpochContext& epoch, const Call& call, const Signature& logged_as,
                      std::uint64_t number);

  /// A barrier that belongs to the collective before it, and that only ranks which agree on that
  /// one pass.
  void start_commit(EpochContext& epoch);

  Progress advance() override;
  bool read_ahead() override { return runner_.read_ahead(); }
  std::vector<int> watch(Sleeper& sleeper) override { return runner_.watch(sleeper); }
  void end(std::uint64_t /*number*/, bool /*has_run*/) override { backup_.clear(); }
  void undo() override;
  void abandon() override { *this = {}; }

  /// Of the collective that runs, among the calls of its Work.
  [[nodiscard]] std::size_t position() const { return index_; }

 private:
  Progress start_next();
  void start_collective();
  void start_plan(const Call& call, const Signature& logged_as, Backup* backup);

  EpochContext* epoch_ = nullptr;
  Work work_{};  // It has no calls during an internal collective.
  std::size_t index_ = 0;
  PlanRunner runner_;
  Backup backup_;
  std::vector<std::byte> set_aside_;  // See Call::set_aside_bytes.
};

}  // namespace collectives::engine
