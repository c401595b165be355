// What the launcher knows of the processes of a job that it monitors: of each on its own host, and
// of the others in sum.
#pragma once

#include <list>

#include "census.hpp"
#include "fault_log.hpp"
#include "rank_processes.hpp"
#include "rank_socket.hpp"

namespace collectives::cli {

struct Process {
  RankSocket socket;
  pid_t pid = 0;                   ///< Also the id of its process group.
  int slot = 0;                    ///< Its LOCAL_RANK, by which a script picks a GPU.
  Instant started = Clock::now();  ///< For a spare that has a rank, when it got that.
  bool is_spare = false;

  std::optional<MemberId> id;  ///< Empty for a newcomer until it is admitted.
  bool joined = false;         ///< It has been in a job.
  bool out = false;            ///< It has found itself out of the job, and has not rejoined.
  Instant out_since;
  std::optional<ArrivalId> arrival;  ///< The incident that is over once the job works with it.
  std::int64_t heartbeat_timeout_ms = 0;

  /// In a job that replaces ranks.
  std::optional<int> rank;
  bool drained = false;
  bool recovering = false;
  std::uint64_t calls_before_joining = 0;   ///< Of the job's own communicator.
  std::uint64_t calls_before_recovery = 0;  ///< The same, up to the last that it began.

  bool terminated = false;    ///< The launcher has ended it, which is no failure of its own.
  std::optional<int> status;  ///< From wait().
  Instant ended;
  bool group_is_gone = false;

  /// What the plan has done to it.
  bool killed = false;
  Instant stalled_until = Instant::min();

  /// How many of those that it replaces, in a row, failed soon after their start.
  int early_failures = 0;

  [[nodiscard]] bool is_waiting() const { return !id && !status && !terminated; }

  /// "rank 1" in a job that replaces ranks, and otherwise "member 4". It must have an id.
  [[nodiscard]] std::string name() const;

  /// Sends SIGKILL to it and to its process group.
  void terminate();
};

class ProcessTable {
 public:
  ProcessTable(RankProcesses& ranks, OutputRelay& relay, const FaultLog& fault_log)
      : ranks_(ranks), relay_(relay), fault_log_(fault_log) {}

  void start_founder(int rank, int slot);

  /// A spare has no `slot`. Null if it cannot be started, which is reported.
  Process* start_newcomer(std::optional<int> slot);

  /// Whether the job's policy is OnFailure::replace, which is known once a founder has joined.
  [[nodiscard]] bool replaces_ranks() const { return replaces_ranks_; }
  void set_replaces_ranks() { replaces_ranks_ = true; }

  /// Ends those that wait for a rank of such a job.
  void dismiss_spares();

  /// Whether the job's outcome still depends on it.
  [[nodiscard]] bool is_needed(const Process& process) const;

  [[nodiscard]] Census own_census() const;

  /// Of the whole job.
  [[nodiscard]] Census census() const;

  [[nodiscard]] const OtherHosts& other_hosts() const { return other_hosts_; }
  void set_other_hosts(OtherHosts others) { other_hosts_ = std::move(others); }

  /// The lowest that no process has, or is to be replaced in.
  [[nodiscard]] int free_slot() const;

  /// Null unless it is running.
  Process* find_member(MemberId id);

  /// The entry stays where it is when others come and go.
  std::list<Process>& processes() { return processes_; }
  [[nodiscard]] const std::list<Process>& processes() const { return processes_; }

 private:
  RankProcesses& ranks_;
  OutputRelay& relay_;
  const FaultLog& fault_log_;
  std::list<Process> processes_;
  OtherHosts other_hosts_;
  bool replaces_ranks_ = false;
};

}  // namespace collectives::cli
