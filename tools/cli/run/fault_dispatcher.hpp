// The leading launcher assigns each fault that the scheduler decides on to a member, and that
// member's launcher hands it to its FaultInjector. Only the signals of a timed kill or freeze, and
// every SIGCONT, come from here: they must reach a process that is stopped, or that makes no call.
#pragma once

#include <map>
#include <set>

#include "faults/scheduler.hpp"
#include "process_table.hpp"

namespace collectives::cli {

class FaultDispatcher {
 public:
  FaultDispatcher(const FaultPlan& plan, ProcessTable& table, Journal& journal, OutputRelay& relay)
      : plan_(plan), table_(table), journal_(journal), relay_(relay) {}

  void read(const Entry& entry);

  /// Gives each fault that a call triggers to a victim, unless it has one that is still a member.
  void assign_call_faults();

  /// Passes on the faults that have been assigned to this host's members.
  void deliver();

  void on_injected(Process& process, int fault, Instant time);

  /// For a successor: the random faults that are due at the first dispatch_due() were for others.
  void skip_the_past() { skips_the_past_ = true; }

  /// Dispatches all that is due when the job has run for `age`. Returns the age for the next.
  std::optional<Clock::duration> dispatch_due(Clock::duration age);

  /// Ends the freezes that are over. Returns when the next is.
  Instant thaw_due(Instant now);

 private:
  /// A fault that has been assigned, and has not struck.
  struct Pending {
    int fault = 0;
    MemberId member = 0;
    bool is_delivered = false;
  };

  struct Thaw {
    pid_t pid = 0;
    Instant time;
  };

  [[nodiscard]] MemberStates member_states() const;

  /// Whether it names a rank that is vacant, and so is for the next member to hold that.
  [[nodiscard]] bool awaits_replacement(const DueFault& due) const;
  void dispatch(const DueFault& due);
  void deliver(int fault, Process& victim);
  void strike(int fault, Process& victim, Instant time);

  const FaultPlan& plan_;
  ProcessTable& table_;
  Journal& journal_;
  OutputRelay& relay_;

  FaultScheduler scheduler_{plan_};
  std::vector<DueFault> call_faults_ = scheduler_.call_faults();  ///< Those not yet injected.
  std::vector<DueFault> postponed_;  ///< Due, and waiting for a replacement or for the leader.
  std::set<int> assigned_;           ///< At any time.
  std::vector<Pending> pending_;
  bool skips_the_past_ = false;
  std::map<MemberId, Thaw> thaws_;
};

}  // namespace collectives::cli
