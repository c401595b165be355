#include "duration_run.hpp"

#include <collectives/error.hpp>

#include <fmt/format.h>

#include <array>
#include <csignal>
#include <iterator>
#include <utility>

#include "base/wire.hpp"
#include "checked_calls.hpp"
#include "data_path.hpp"
#include "gpu_choice.hpp"
#include "history_text.hpp"
#include "host.hpp"
#include "json_report.hpp"
#include "newcomers.hpp"
#include "notation/notation.hpp"
#include "preparation.hpp"

namespace collectives::bench {
namespace {

// Calls come in rounds. Between two, the members admit newcomers, agree on the time and on what
// has happened, and schedule the faults that are due before the next is likely to end.
constexpr double kRoundS = 0.005;
constexpr int kMostCallsPerRound = 32;

/// The job may grow, so the buffers suit any group that the library can form.
constexpr int kLargestGroup = 65'536;

class DurationRun {
 public:
  DurationRun(Communicator& world, const Settings& settings) : world_(world), settings_(settings) {}

  bool run() {
    try {
      if (!world_.is_newcomer()) {
        start_as_founder();
      } else if (!join()) {
        return true;
      }
      run_rounds();
    } catch (const Error& error) {
      const bool out = error.code() == ErrorCode::evicted || error.code() == ErrorCode::no_quorum;
      if (!out || !may_be_evicted_) throw;
    }
    return history_.wrong + wrong_here_ == 0;
  }

 private:
  [[nodiscard]] bool prints() const { return world_.rank() == 0; }
  [[nodiscard]] double duration_s() const { return seconds(*settings_.duration); }

  void start_as_founder() {
    check_members(settings_.plan, world_.size(), false);
    if (settings_.root >= world_.size()) {
      throw UsageError(
          fmt::format("the root {} is not in a group of {}.", settings_.root, world_.size()));
    }
    host_ = describe_host(world_);
    together(world_, [&] {
      allocate(host_.ranks);
      if (prints() && !settings_.json_path.empty()) check_writable(settings_.json_path);
    });

    note_data_path();
    history_.founders = world_.size();
    history_.members = sorted_members();
    if (prints()) print_history_header(settings_, host_, history_);
    world_.barrier();
    origin_ = Clock::now();
  }

  void allocate(int ranks_on_host) {
    buffers_ = make_buffers(world_, settings_, kLargestGroup, ranks_on_host);
    calls_.emplace(world_, settings_, *buffers_);
  }

  void note_data_path() {
    if (settings_.memory == MemoryKind::device) history_.devices = describe_devices(world_);
    buffers_->connect(world_);
    history_.path = path_of(world_, settings_.memory);
    history_.transport = transports_of(world_, settings_.memory);
  }

  /// Returns false if the job would not have this process.
  bool join() {
    host_ = describe_own_host();
    try {
      // Whoever started it may be dead, and a job that has ended can't be told from one to come.
      const control::SignalTimer limit(SIGKILL, Clock::now() + *settings_.duration);
      admit();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::bootstrap) throw;
      fmt::print(stderr, "collectives-bench: a newcomer was not admitted: {}\n", error.what());
      return false;
    }
    allocate(1);  // Only now does it have the local rank that chooses its GPU.
    longest_call_ = {};
    return true;
  }

  void run_rounds() {
    update_history();
    FaultScheduler scheduler = history_.make_scheduler(settings_.plan);
    const auto on_fault = [this](const control::FaultRequest& fault) {
      if (fault.kind == Fault::Kind::join) newcomers_.start(settings_.arguments);
    };
    injector_.emplace(on_fault, *origin_ + *settings_.duration);
    // A slow round may pass both the time of a fault and the end.
    const auto goes_on = [&] {
      return history_.time_s < duration_s() ||
             scheduler.next_time().value_or(Clock::duration::max()) <= *settings_.duration;
    };
    while (history_.next_call() == 1 || goes_on()) {
      schedule_faults(scheduler);
      make_calls(std::min<std::uint64_t>(history_.calls_per_round,
                                         history_.calls_until_fault(settings_.plan)));
      admit();
      update_history();
    }
    injector_->finish();
    update_history();
    report();
    world_ = {};
    newcomers_.wait_all();
  }

  void schedule_faults(FaultScheduler& scheduler) {
    const double horizon_s = history_.time_s + 2 * std::max(history_.round_s, kRoundS);
    const auto faults = history_.schedule_faults(scheduler, std::min(horizon_s, duration_s()));
    // A victim that failed at once could take with it the call after which the others would decide.
    if (!faults.empty()) timed([&] { world_.barrier(); });
    for (const Injection& injection : faults) {
      const Fault& fault = settings_.plan.faults[injection.fault];
      if (prints()) print_fault(fault, injection);
      if (injection.member == world_.id()) {
        may_be_evicted_ |= fault.stalls() || fault.kind == Fault::Kind::slow;
        std::optional<Instant> time = *origin_ + from_seconds(injection.time_s);
        if (fault.trigger == Fault::Trigger::call) time.reset();
        injector_->add(fault.request(injection.fault), time);
      }
      if (fault.kind == Fault::Kind::slow) history_.calls_per_round = 1;
    }
  }

  /// Stops early at a change of membership.
  void make_calls(std::uint64_t count) {
    const Epoch epoch = world_.epoch();
    for (; count > 0 && world_.epoch() == epoch; --count) {
      calls_->prepare(history_.next_call());
      injector_->in_call(history_.next_call(), last_checked_call_ / 2);
      bool finished = false;
      const Clock::duration time = timed([&] { finished = calls_->make(); });
      injector_->after_call();
      if (!finished) {
        ++history_.calls_lost;
        continue;
      }
      if (world_.epoch() == epoch) last_checked_call_ = time;
      ++history_.calls;
      history_.bytes += calls_->bytes();
      wrong_here_ += calls_->count_wrong();
    }
  }

  /// Makes calls of the library, and notes how long they took and why the members changed.
  Clock::duration timed(const std::function<void()>& calls) {
    const Epoch epoch = world_.epoch();
    const Instant start = Clock::now();
    calls();
    const Clock::duration time = Clock::now() - start;
    longest_call_ = std::max(longest_call_, time);
    if (world_.epoch() != epoch) {
      reasons_.append(reasons_.empty() ? "" : " ").append(world_.last_change().reason);
    }
    return time;
  }

  void admit() {
    timed([&] {
      const bool was_newcomer = world_.is_newcomer();
      const bool changed = world_.admit(Buffer{&history_.founders, 1}).membership_changed;
      if (was_newcomer || (changed && !world_.last_change().joined.empty())) hand_over_history();
    });
  }

  /// The history grows, and admit() takes state of a fixed size.
  void hand_over_history() {
    while (true) {
      try {
        // Newcomers have the highest ranks, so the root has the history if anyone does.
        std::string bytes = history_.members.empty() ? "" : wire::encode(history_);
        std::size_t length = bytes.size();
        if (world_.broadcast({&length, 1}).membership_changed) continue;
        bytes.resize(length);
        world_.broadcast(bytes);

        std::optional<RunHistory> received = wire::decode<RunHistory>(bytes);
        if (!received)
          throw std::runtime_error("all who knew the history of this run have failed.");
        history_ = std::move(*received);
        return;
      } catch (const Error& error) {
        if (error.code() != ErrorCode::membership_changed) throw;
      }
    }
  }

  /// Brings the history up to date, alike on all members.
  void update_history() {
    std::array<double, 3> most{};
    for (bool changed = true; changed;) {
      most = {origin_ ? seconds(Clock::now() - *origin_) : history_.time_s, seconds(longest_call_),
              static_cast<double>(wrong_here_)};
      const Clock::duration time = timed(
          [&] { changed = world_.all_reduce(most, {.op = ReduceOp::max}).membership_changed; });
      // This call may have waited out a recovery whose change only the next one shows.
      if (!changed) longest_call_ = time;
    }
    const auto [time_s, stall_s, wrong] = most;
    if (!origin_) origin_ = Clock::now() - from_seconds(time_s);

    set_pace(time_s - history_.time_s);
    history_.time_s = time_s;
    history_.longest_stall_s = std::max(history_.longest_stall_s, stall_s);
    history_.wrong += std::max(static_cast<std::uint64_t>(wrong), std::exchange(wrong_here_, 0));
    note_change(stall_s);
  }

  /// Neither figure more than doubles, so that one stall does not throw them off.
  void set_pace(double round_s) {
    const double calls = history_.calls_per_round * std::min(kRoundS / round_s, 2.0);
    history_.calls_per_round = std::clamp(static_cast<int>(calls), 1, kMostCallsPerRound);
    history_.round_s = std::min(round_s, 2 * std::max(history_.round_s, kRoundS));
  }

  void note_change(double stall_s) {
    std::string reason = std::exchange(reasons_, {});
    const std::vector<MemberId> now = sorted_members();
    if (now == history_.members) return;

    MembershipChange change{.time_s = history_.time_s,
                            .calls_before = history_.next_call() - 1,
                            .size = world_.size(),
                            .stall_s = stall_s,
                            .reason = std::move(reason)};
    std::ranges::set_difference(now, history_.members, std::back_inserter(change.joined));
    std::ranges::set_difference(history_.members, now, std::back_inserter(change.left));
    if (prints()) print_change(change);
    history_.changes.push_back(std::move(change));
    history_.members = now;
  }

  [[nodiscard]] std::vector<MemberId> sorted_members() const {
    std::vector<MemberId> members(world_.members().begin(), world_.members().end());
    std::sort(members.begin(), members.end());
    return members;
  }

  /// If rank 0 fails before it is through, the next takes over.
  void report() {
    for (MemberId reporter = -1; reporter != world_.members().front(); world_.barrier()) {
      reporter = world_.members().front();
      if (!prints()) continue;
      print_history_footer(history_);
      if (!settings_.json_path.empty()) {
        write_file(settings_.json_path, to_json(settings_, host_, history_));
      }
    }
  }

  Communicator& world_;
  const Settings& settings_;
  HostInfo host_;
  RunHistory history_;
  std::unique_ptr<timing::BufferPair> buffers_;
  std::optional<CheckedCalls> calls_;
  std::optional<control::FaultInjector> injector_;
  NewcomerProcesses newcomers_;
  bool may_be_evicted_ = false;    ///< A fault has stalled or slowed this member.
  std::optional<Instant> origin_;  ///< When the run began, on this host's clock.
  Clock::duration last_checked_call_{};

  // What this member has seen since the last update_history().
  Clock::duration longest_call_{};
  std::uint64_t wrong_here_ = 0;
  std::string reasons_;
};

}  // namespace

bool run_for_duration(Communicator& world, const Settings& settings) {
  return DurationRun(world, settings).run();
}

}  // namespace collectives::bench
