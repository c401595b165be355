// The job's processes, from their start until they have been waited for, and their output.
#pragma once

#include <collectives/types.hpp>

#include <map>
#include <optional>

#include "job_environment.hpp"
#include "output_relay.hpp"
#include "process.hpp"
#include "run.hpp"

namespace collectives::cli {

class RankProcesses {
 public:
  RankProcesses(const RunOptions& options, const InheritedState& inherited, OutputRelay& relay)
      : options_(options), inherited_(inherited), relay_(relay) {}

  /// For the processes that are started from now on.
  void set_addresses(JobAddresses addresses) { environment_.set_addresses(std::move(addresses)); }

  /// `socket` is where the process reports to the launcher; empty if it is not to.
  pid_t start_founder(int rank, const std::string& socket);
  pid_t start_newcomer(int slot, const std::string& socket);
  pid_t start_spare(const std::string& socket);

  /// Names the process, and tags its further output, by the rank or id that the job has given it.
  void set_number(pid_t pid, int number);

  /// For a process that has ended: takes the rest of its output, and returns its name, such as
  /// "rank 2". Empty if it was no rank.
  std::optional<std::string> remove(pid_t pid);
  void clear() { ranks_.clear(); }

  [[nodiscard]] bool empty() const { return ranks_.empty(); }
  [[nodiscard]] std::vector<pid_t> pids() const;

  /// "0, 3, new1".
  [[nodiscard]] std::string labels() const;

 private:
  struct Rank {
    bool admitted = false;
    int number = 0;  ///< See set_number(). Until then, its place among the newcomers.
    int output_source = 0;
    int error_source = 0;

    [[nodiscard]] std::string label() const;
  };

  pid_t start(Rank rank, std::vector<std::string> environment, bool reads_input);
  [[nodiscard]] std::string tag_of(const Rank& rank) const;

  const RunOptions& options_;
  const InheritedState& inherited_;
  OutputRelay& relay_;
  JobEnvironment environment_{options_};

  std::map<pid_t, Rank> ranks_;  ///< Not yet waited for, so their pids can't have been reused.
  int newcomers_ = 0;
};

}  // namespace collectives::cli
