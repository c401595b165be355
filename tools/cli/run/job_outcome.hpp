// Judges from the journal whether a job has formed, and whether it has survived.
#pragma once

#include <set>

#include "census.hpp"
#include "fault_log.hpp"
#include "run.hpp"

namespace collectives::cli {

class JobOutcome {
 public:
  JobOutcome(const RunOptions& options, const FaultLog& fault_log);

  void read(const Entry& entry);

  /// The founders of a host that is lost will not join any more.
  void stop_waiting_for(const LostHost& host);

  /// Whether any process has finished the library's start-up.
  [[nodiscard]] bool has_members() const { return last_founder_joined_.has_value(); }

  /// Empty until every founder has joined or ended, and one has joined.
  [[nodiscard]] std::optional<Instant> formed() const;

  [[nodiscard]] bool is_aborted() const { return aborted_.has_value(); }

  [[nodiscard]] RunSummary summarize(bool replaces_ranks, std::span<const LostHost> lost) const;

 private:
  struct Failure {
    MemberId member = 0;
    int status = 0;
    Instant time;
  };

  [[nodiscard]] int status_of_failed_job() const;

  const RunOptions& options_;
  const FaultLog& fault_log_;

  std::set<MemberId> starting_;  ///< Founders.
  std::set<MemberId> running_;   ///< All whose end no launcher has seen.
  std::optional<Instant> last_founder_joined_;
  std::optional<entry::Aborted> aborted_;
  std::vector<Failure> failures_;
  std::vector<MemberId> finished_;
};

}  // namespace collectives::cli
