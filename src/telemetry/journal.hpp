#pragma once

#include <map>

#include "telemetry/counter_set.hpp"
#include "telemetry/goodput_tracker.hpp"
#include "telemetry/trace_queue.hpp"

namespace collectives::telemetry {

/// All that a process notes about its part in a job, in memory; a Recorder writes it out. It lasts
/// through a rejoin(). Safe from any thread.
class Journal final : public control::Observer {
 public:
  /// What metrics are made of.
  struct Snapshot {
    std::shared_ptr<const Identity> identity;  ///< Null until the process is a member.
    std::map<std::string, Counters> counters;  ///< By the communicators' names, as labels.
    GoodputTracker::Summary time;
    Duration blocked{};
    std::uint64_t members_lost = 0;
    std::uint64_t replacements = 0;
    std::uint64_t recoveries = 0;                              ///< Of a job that replaces ranks.
    std::map<MemberId, control::LinkFaultCounts> link_faults;  ///< By peer.
    bool is_drained = false;
    bool has_failed = false;
  };

  Journal(bool traces, bool keeps_metrics);

  void set_identity(Identity identity);
  [[nodiscard]] bool job_replaces_ranks() const;
  std::shared_ptr<CounterSet> open_counter_set(std::string_view communicator);

  /// The job's own group has closed, in an error or not. The last word counts.
  void set_failed(bool failed) { has_failed_.store(failed); }

  /// A drained member has not, though the others break its communicators as it leaves.
  [[nodiscard]] bool has_failed() const { return has_failed_.load() && !is_drained_.load(); }

  void on_event(const control::Event& event) override;
  void on_link_faults(MemberId peer, const control::LinkFaultCounts& more) override;
  void mark_step(std::optional<std::uint64_t> steps_done);

  [[nodiscard]] GoodputTracker& goodput() { return goodput_; }

  /// Null if the job is not traced.
  [[nodiscard]] TraceQueue* trace() const { return trace_.get(); }

  [[nodiscard]] Snapshot snapshot() const;

 private:
  void count(const control::Event& event);

  const bool keeps_metrics_;
  const std::unique_ptr<TraceQueue> trace_;
  GoodputTracker goodput_;

  // These order nothing.
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> is_drained_{false};

  mutable std::mutex mutex_;
  Snapshot closed_;  // Without the counter sets that are still in use.
  std::vector<std::pair<std::string, std::shared_ptr<CounterSet>>> counter_sets_;
};

/// While it lives, the process's time counts as recovery.
class Recovering {
 public:
  explicit Recovering(Journal& journal) : goodput_(journal.goodput()) {
    goodput_.begin_recovery(Clock::now());
  }
  Recovering(const Recovering&) = delete;
  Recovering& operator=(const Recovering&) = delete;
  ~Recovering() { goodput_.end_recovery(Clock::now()); }

 private:
  GoodputTracker& goodput_;
};

}  // namespace collectives::telemetry
