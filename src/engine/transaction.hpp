// Makes a call end the same way on every member, whatever happens to the group meanwhile. It stands
// beside the call's way, and says which executor is to run next. It never blocks, and reads no
// clock. A plain call on host memory only runs. Others have up to five stages:
//
//   settle   until the executor has undone the work of earlier epochs
//   vote     if it depends on the ranks, and some caller may not yet have seen them change
//   run      its collectives, saving whatever input they overwrite
//   commit   a barrier, unless the result is small and the same on all, and so can be handed on
//   return   through the ReturnLatch
//
// A verdict may come at any of them, and either ends the call or starts it again.
#pragma once

#include "control/state/supervisor.hpp"
#include "engine/host_executor.hpp"

namespace collectives::engine {

class Transaction {
 public:
  /// Without `device`, no call may be on device memory.
  Transaction(control::SharedView view, control::Supervisor& supervisor, Network& network,
              telemetry::Meter& meter, std::shared_ptr<Executor> device);

  /// One call, of several collectives if it is a batch. They must outlive it. A verdict can concern
  /// it only if it `is_latched`.
  [[gnu::always_inline]] void begin(std::span<const Call> calls, bool is_latched) {
    calls_ = calls;
    ++number_;
    is_latched_ = is_latched;
    const Signature& first = calls.front().signature;
    if (is_latched || !is_steady_ || first.on_device || first.batch_size != 0) {
      return start_attempt();
    }
    enter(Stage::running_plainly, &host_);
    host_.start(*epoch_, {calls, number_, /*is_undoable=*/false});
  }

  // A known call has no stages, since it is either plain or keeps its result. The lane runs it.

  /// Lets the call that has just ended be known by that key, if it can be repeated so.
  void remember(const CallKey& key, const Call& call);

  [[nodiscard, gnu::always_inline]] const KnownCall* find_known(const CallKey& key) {
    return epoch_ && !ending_.error ? epoch_->known_calls().find(key) : nullptr;
  }

  void set_aside(const KnownCall& known);

  /// Returns where the run is to write its output.
  [[gnu::always_inline]] std::byte* begin_known(const KnownCall& known, std::byte* out) {
    ++number_;
    return known.call.signature.elastic ? room_for_result(known.call.out_bytes) : out;
  }

  /// After the run. False if the call has to wait for a verdict.
  [[gnu::always_inline]] bool end_known(const KnownCall& known, std::byte* out) {
    if (known.call.signature.elastic) return return_kept_result(out);
    supervisor_.latch().note_return(number_);
    return true;
  }

  /// Goes on with a known call that has not ended as with any other.
  void take_over(const Call& call, std::size_t unfinished);

  /// The executor to advance. Null in the stages that only wait.
  [[nodiscard]] Executor* running() const { return running_; }

  /// Whenever that is null, or done. Returns `done` when the call has ended.
  [[gnu::always_inline]] Progress next_stage() {
    if (stage_ != Stage::running_plainly) return change_stage();
    supervisor_.latch().note_return(number_);
    enter(Stage::idle);
    return Progress::done;
  }

  /// Null if the call waits for the control thread.
  [[nodiscard]] Executor* awaited() const {
    return stage_ == Stage::settling || stage_ == Stage::withdrawing ? executor_ : running_;
  }

  /// The call may end by it.
  void change_epoch(const control::EpochChange& change);

  /// Lets the last call count as having ended in the present epoch.
  void catch_up() { ending_.view = view_; }

  /// Closes the channels, and forgets the call.
  void abandon();

  /// Of the last call.
  [[nodiscard]] const Ending& ending() const { return ending_; }

  [[nodiscard]] const control::SharedView& view() const { return view_; }
  [[nodiscard]] std::uint64_t number() const { return number_; }

  /// Which of the call's collectives an error is to name.
  [[nodiscard]] std::size_t position() const {
    if (stage_ == Stage::committing) return calls_.size() - 1;
    return stage_ == Stage::running && running_ == &host_ ? host_.position() : 0;
  }

  /// Those that this member has exchanged data with in this epoch.
  [[nodiscard]] std::vector<MemberId> partners() const;

 private:
  enum class Stage {
    idle,
    running_plainly,
    settling,
    voting,
    withdrawing,
    running,
    committing,
    returning,
    restarting
  };

  void enter(Stage stage, Executor* running = nullptr) {
    stage_ = stage;
    running_ = running;
  }

  [[nodiscard]] bool needs_vote() const;
  [[nodiscard]] bool is_outdated(const Call& call) const;
  [[nodiscard]] int root_now(const Call& call) const;
  [[nodiscard]] bool may_keep_result() const;

  void start_attempt();
  void vote_or_run();
  void start_vote();
  void run();
  std::span<const Call> with_present_roots();
  std::byte* room_for_result(std::size_t bytes);
  std::span<const Call> into_kept_result();
  const control::KeptResult& seal_result(bool refused);
  bool return_kept_result(std::byte* out);
  Progress change_stage();
  void commit();
  void keep(bool refused);
  Progress try_return();
  void end_by_verdict(const control::EpochChange& change);
  void end(const control::KeptResult* result);
  void announce(bool refused);
  [[nodiscard]] Error refusal() const;

  control::Supervisor& supervisor_;
  Network& network_;
  telemetry::Meter& meter_;
  HostExecutor host_;
  const std::shared_ptr<Executor> device_;
  control::SharedView view_;
  std::optional<EpochContext> epoch_;  // After the executors, whose memory its channels may use.

  /// No member has yet made a call that shows that all callers have seen this epoch.
  bool callers_may_lag_;
  Epoch announced_ = 0;

  /// The channels are open, all callers have seen this epoch, and `ending_` says so with no error.
  bool is_steady_ = false;

  std::span<const Call> calls_;
  std::vector<Call> rerooted_;      // What the executor may get in their place.
  std::optional<Call> redirected_;  // The same.
  std::uint64_t number_;
  Executor* executor_ = nullptr;  // For the call's memory.
  Executor* running_ = nullptr;
  Stage stage_ = Stage::idle;
  bool is_latched_ = false;
  bool keeps_result_ = false;  // It runs into the latch's KeptResult.
  bool is_kept_ = false;       // Its outcome is there.
  std::byte vote_{};
  Ending ending_;
};

}  // namespace collectives::engine
