// The record of a job's faults, and of what its members did about them.
#pragma once

#include <map>
#include <set>

#include "journal.hpp"
#include "summary.hpp"

namespace collectives::cli {

class FaultLog {
 public:
  FaultLog(const FaultPlan& plan, int founders) : plan_(plan), founders_(founders) {}

  void read(const Entry& entry);

  // In a job that replaces ranks.
  [[nodiscard]] std::optional<int> rank_of(MemberId member) const { return record_of(member).rank; }
  [[nodiscard]] std::optional<MemberId> successor_of(MemberId member) const {
    return record_of(member).successor;
  }

  /// When the job agreed that the member had failed; empty if it has not.
  [[nodiscard]] std::optional<Instant> evicted_at(MemberId member) const;

  /// When it was first known to be evicted, drained or replaced.
  [[nodiscard]] std::optional<Instant> vacated_at(MemberId member) const;

  /// Whether it was drained, or another has its rank.
  [[nodiscard]] bool left_its_rank(MemberId member) const;

  /// Empty unless the survivors have agreed that the job cannot recover.
  [[nodiscard]] const std::optional<std::string>& why_given_up() const { return why_given_up_; }

  [[nodiscard]] bool lost_by_plan(MemberId member) const { return cause_of(member) != nullptr; }

  /// Whether the member failed, and a call has finished without it since.
  [[nodiscard]] bool recovered_from(MemberId member) const;

  [[nodiscard]] std::vector<RunSummary::Row> rows(Instant formed) const;

 private:
  struct Incident {
    std::string kind;
    std::optional<int> fault;
    std::optional<MemberId> member;
    Instant time;
  };

  /// What became of one member.
  struct MemberRecord {
    std::vector<int> injections;  ///< Among the incidents.
    std::vector<Instant> suspected;
    std::optional<Instant> evicted;
    std::string reason;
    std::optional<Instant> exited;
    int status = 0;
    bool outlived = false;  ///< It was still running after it had lost its place.

    std::optional<int> rank;
    std::optional<Instant> drained;
    std::optional<Instant> replaced;
    std::optional<MemberId> successor;

    std::optional<Instant> first_resumed;    ///< By its own report.
    std::optional<Instant> resumed_with;     ///< The last of those who met it as a newcomer.
    std::optional<Instant> resumed_without;  ///< The last survivor.
    std::map<std::pair<std::uint64_t, MemberId>, int> calls_lost;  ///< By group and reporter.
  };

  /// What one member has reported.
  struct Reporter {
    std::set<MemberId> losses;  ///< Those that it has yet to finish a call without.
    std::optional<MemberId> last_loss;
    MemberId newest_met = -1;
  };

  void add(const entry::Joined& joined, Instant time);
  void add(const entry::Reported& reported, Instant time);
  void add(const entry::Arrived& arrived, Instant time);
  void add(const entry::Struck& struck, Instant time);
  void add(const entry::Exited& exited, Instant time);
  void add(const entry::Dismissed& dismissed, Instant time);
  static void add(const entry::Assigned& /*assigned*/, Instant /*time*/) {}
  static void add(const entry::Aborted& /*aborted*/, Instant /*time*/) {}

  void note(MemberId reporter, Instant time, const control::event::Suspected& suspected);
  void note(MemberId reporter, Instant time, const control::event::Removed& removed);
  void note(MemberId reporter, Instant time, const control::event::Resumed& resumed);
  void note(MemberId reporter, Instant time, const control::event::CallLost& lost);
  void note(MemberId reporter, Instant time, const control::event::Out& out);
  void note(MemberId reporter, Instant time, const control::event::Replaced& replaced);
  void note(MemberId reporter, Instant time, const control::event::Drained& drained);
  void note(MemberId reporter, Instant time, const control::event::GaveUp& gave_up);
  static void note(MemberId /*reporter*/, Instant /*time*/,
                   const control::event::Recovering& /*recovering*/) {}

  [[nodiscard]] const MemberRecord& record_of(MemberId member) const;

  /// The injection that cost the member its place, if any did.
  [[nodiscard]] const Incident* cause_of(MemberId member) const;

  /// The last moment at which a failure may be put down to the injection.
  [[nodiscard]] Instant end_of(const Incident& injection) const;

  [[nodiscard]] RunSummary::Row row_of(const Incident& incident, Instant formed) const;
  void describe_loss(const MemberRecord& record, Instant start, RunSummary::Row& row) const;

  const FaultPlan& plan_;
  int founders_;
  std::vector<Incident> incidents_;
  std::map<ArrivalId, std::size_t> arrivals_;  ///< Among the incidents.
  std::map<MemberId, MemberRecord> records_;
  std::map<MemberId, Reporter> reporters_;
  std::optional<std::string> why_given_up_;
};

}  // namespace collectives::cli
