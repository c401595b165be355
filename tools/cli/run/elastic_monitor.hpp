// The part of the runner that follows a job's membership, for --elastic, --fault and --hosts. It
// writes the notices of this host's ranks into the journal, and acts on the whole journal: it
// dispatches faults, replaces lost members, and says when the job is over.
#pragma once

#include "fault_dispatcher.hpp"
#include "job_outcome.hpp"
#include "respawn.hpp"

namespace collectives::cli {

class ElasticMonitor {
 public:
  ElasticMonitor(const RunOptions& options, RankProcesses& ranks, OutputRelay& relay,
                 Journal& journal);

  void start_founders();

  /// On the successor of a lost host.
  void start_newcomers();

  void set_other_hosts(OtherHosts others);
  [[nodiscard]] Census own_census() const { return table_.own_census(); }
  [[nodiscard]] bool has_formed() const { return outcome_.formed().has_value(); }

  void add_interests(std::vector<pollfd>& list) const;
  void read_notices();

  /// Does what is due. Returns when it is next needed, if no event comes before.
  Instant advance();

  /// Returns whether the end is a failure that is worth a message.
  bool on_exit(pid_t pid, int status);

  /// The user has asked the job to end, so nothing more is injected or replaced.
  void interrupt();

  /// Whether the process waits for a rank, and so is not meant by a signal to the ranks.
  [[nodiscard]] bool is_spare(pid_t pid) const;

  /// While the user has the job stopped, the plan's clock stands still.
  void pause();
  void resume();

  /// Ends the job on all hosts.
  void abort(const std::string& why, std::optional<int> status = {});

  /// The grace period is over after a failure that the job is not to outlive, or it was aborted.
  [[nodiscard]] bool must_end() const;

  /// Whether the job goes on elsewhere, and so may yet need a process on this host.
  [[nodiscard]] bool goes_on_elsewhere() const;

  /// No process is left on this host.
  void close();

  [[nodiscard]] RunSummary summarize() const;

 private:
  void read(const Entry& entry);

  void read_notices_of(Process& process);
  void on_notice(Process& process, MemberId sender, const control::launcher::Notice& notice);
  void on_own_event(Process& process, const control::Event& event, Instant time);
  void on_joined(Process& process, const control::launcher::Joined& joined, Instant time);
  void on_rank_taken(Process& process, int rank, Instant time);

  /// Of a member or a host, anywhere in the job.
  void on_failure();

  /// Only a job that runs shows its policy, and so whether these flags make sense.
  void check_flags_against_policy();

  /// Ends the processes that are left when none is needed. Returns when it will.
  Instant terminate_leftovers(Instant now);

  const RunOptions& options_;
  RankProcesses& ranks_;
  OutputRelay& relay_;
  Journal& journal_;
  FaultLog fault_log_;
  ProcessTable table_;
  JobOutcome outcome_;
  FaultDispatcher dispatcher_;
  std::optional<Respawner> respawner_;

  std::optional<Instant> give_up_at_;
  std::optional<Instant> unneeded_since_;
  std::optional<Instant> paused_since_;
  Clock::duration paused_for_{};
  bool interrupted_ = false;
};

}  // namespace collectives::cli
