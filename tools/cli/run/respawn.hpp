// --respawn: a newcomer in the place of each member that died, was evicted or was drained. With
// --spares, each host has that many places more, in which newcomers wait for a rank.
#pragma once

#include "fault_log.hpp"
#include "process_table.hpp"

namespace collectives::cli {

class Respawner {
 public:
  Respawner(ProcessTable& table, const FaultLog& fault_log, Journal& journal, OutputRelay& relay,
            const RunOptions& options)
      : table_(table), fault_log_(fault_log), journal_(journal), relay_(relay), options_(options) {}

  /// Ends evicted processes, and replaces those that are gone. Returns when it next has work.
  Instant advance(Instant now);

  /// Whether the job waits for a replacement that will never be started.
  [[nodiscard]] bool is_exhausted() const;

 private:
  /// Gives this host as many places without a rank as it is to have spares. It lacks some at first,
  /// and when a spare has taken the rank of another host. Returns when it next has work.
  Instant start_spares(Instant now);

  /// Whether spares are there for all vacant ranks, and the job does not yet step with them.
  [[nodiscard]] bool spares_are_taking_over() const;
  [[nodiscard]] Instant time_to_replace(const Process& ended) const;

  [[nodiscard]] bool job_goes_on() const;
  [[nodiscard]] bool needs_replacing(const Process& ended) const;

  /// Returns when it is to be ended, unless that is now or never.
  Instant end_if_evicted(Process& running, Instant now);

  /// How many in a row have failed early in its place, itself included.
  [[nodiscard]] int early_failures(const Process& ended) const;

  /// Whether a process of another host has taken its rank, and with that its place.
  [[nodiscard]] bool has_moved(const Process& ended) const;
  void replace(const Process& ended);

  ProcessTable& table_;
  const FaultLog& fault_log_;
  Journal& journal_;
  OutputRelay& relay_;
  const RunOptions& options_;
  bool has_started_spares_ = false;
  int places_given_up_ = 0;
  std::optional<Instant> short_of_spares_since_;
};

}  // namespace collectives::cli
