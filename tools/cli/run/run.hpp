// `collectives run`: starts the ranks of a job on this host. With --hosts, the launchers of several
// hosts form one job: see hosts/host_group.hpp.
//
// It is two processes, so that one is left to end the ranks when the other gets SIGKILL. The
// launcher is the one that the user started, and only passes on signals. Its child, the runner,
// supervises the ranks, in a session of its own where no signal to the launcher's group reaches it.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "faults/fault.hpp"

namespace collectives::cli {

struct RunOptions {
  int local_size = 1;  ///< The founders on each host.
  int hosts = 1;
  std::optional<int> host_index;  ///< If empty, the runner has it from the cluster's launcher.

  /// How long the launchers of several hosts wait for each other at the start.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);

  bool tag_output = true;

  /// How long the others may go on after a rank has failed.
  std::chrono::milliseconds grace = std::chrono::seconds(3);

  bool elastic = false;  ///< A rank's failure does not end the job.
  bool respawn = false;
  int spares = 0;
  FaultPlan plan;
  std::string summary_path;

  std::vector<std::string> command;

  [[nodiscard]] int size() const { return hosts * local_size; }
  [[nodiscard]] int first_rank() const { return host_index.value_or(0) * local_size; }

  [[nodiscard]] bool has_summary() const { return elastic || !plan.faults.empty(); }

  /// Whether the ranks report to the launcher.
  [[nodiscard]] bool ranks_report() const { return has_summary() || hosts > 1; }
};

/// Returns the job's exit status, once none of its processes is left.
int run(const RunOptions& options);

}  // namespace collectives::cli
