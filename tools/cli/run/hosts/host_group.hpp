// This launcher's place among those of a job on several hosts. They meet, start their ranks, tell
// each other how those stand, and end together. Each starts and ends only the processes of its own
// host, from the same journal, so the job does not depend on any one of them.
#pragma once

#include <set>

#include "../job_environment.hpp"
#include "../output_relay.hpp"
#include "launcher_mesh.hpp"

namespace collectives::cli::hosts {

class HostGroup {
 public:
  enum class Role { none_yet, founder, successor };

  HostGroup(const RunOptions& options, bootstrap::Settings settings, std::uint16_t master_port,
            Journal& journal, OutputRelay& relay);

  [[nodiscard]] pollfd interest() const { return {mesh_.descriptor(), POLLIN, 0}; }

  /// Takes what the others have sent. Returns whether others() or addresses() may have changed.
  bool receive();

  /// Tells the others of all changes. Returns when receive() is next due.
  Instant publish();

  /// This launcher may start its processes once it has one, and then calls set_stage().
  [[nodiscard]] Role role() const;

  /// The exit status of a launcher that will be in no job. It has said why.
  [[nodiscard]] std::optional<int> refusal() const { return refusal_; }

  [[nodiscard]] JobAddresses addresses() const;
  [[nodiscard]] OtherHosts others() const;

  void set_census(Census census, bool has_formed);
  void set_stage(Stage stage);
  void interrupt() { state_.is_interrupted = true; }

  /// Whether no other launcher has a process left.
  [[nodiscard]] bool are_all_done() const;

  /// Whether a launcher that has not been interrupted still has work.
  [[nodiscard]] bool goes_on_elsewhere() const;

  /// Whether the others no longer need to hear from this launcher.
  [[nodiscard]] bool may_exit() const;

  /// Tells the cluster's launcher, if that cannot see by itself that the job has ended. Returns
  /// the status to exit with.
  [[nodiscard]] int tell_outer_launcher(int status) const;

 private:
  void meet();
  void refuse(const std::string& why, int status);
  void search_if_needed();
  void report_changes();

  [[nodiscard]] bool is_in_job(const Peer& peer) const {
    return peer.job != 0 && peer.job == state_.job;
  }
  [[nodiscard]] bool is_lost(const Peer& peer) const;

  /// Those of the job that are there and have not left, by index.
  [[nodiscard]] std::vector<const Peer*> colleagues() const;
  [[nodiscard]] bool lacks_host() const;
  [[nodiscard]] bool is_leader() const;

  const RunOptions& options_;
  OutputRelay& relay_;
  Instant started_ = Clock::now();
  bootstrap::Settings settings_;
  Descriptor rendezvous_port_ = reserve_port_for_ranks();
  LauncherState state_;
  LauncherMesh mesh_;

  bool is_founder_ = false;
  std::optional<int> refusal_;
  std::string awaited_;
  bool has_told_of_wait_ = false;
  Instant stage_since_ = started_;
  bool searches_ = true;
  Instant next_search_;
  std::set<LauncherId> known_lost_;
};

}  // namespace collectives::cli::hosts
