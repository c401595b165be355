#include "job_runner.hpp"

#include <fmt/format.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <optional>
#include <set>

#include "base/host.hpp"
#include "descendants.hpp"
#include "elastic_monitor.hpp"
#include "hosts/host_group.hpp"
#include "hosts/host_settings.hpp"
#include "output_relay.hpp"
#include "rank_processes.hpp"

namespace collectives::cli {
namespace {

using std::chrono::milliseconds;

/// For the ranks' own children to finish after the last rank, such as a `tee` on its output.
constexpr milliseconds kLinger{250};

/// From SIGTERM to SIGKILL; also how long an interrupted job waits for a reader of its output.
constexpr milliseconds kKillTimeout{2000};

/// A signal for the whole job does not reach all its hosts at once.
constexpr milliseconds kTimeForSignalToSpread{1000};

/// As SIGHUP is under nohup.
bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

class JobRunner {
 public:
  /// `meeting` is for a job on several hosts.
  JobRunner(const RunOptions& options, const std::optional<bootstrap::Settings>& meeting,
            const InheritedState& inherited, const Descriptor& parent_pipe)
      : options_(options), parent_pipe_(parent_pipe), ranks_(options, inherited, relay_) {
    const sigset_t watched = watched_signals();
    signals_ = Descriptor(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_) throw system_error("watch for signals", errno);
    adopt_orphans();
    if (options.ranks_report()) monitor_.emplace(options, ranks_, relay_, journal_);
    if (meeting) hosts_.emplace(options, *meeting, master_port(), journal_, relay_);
  }

  JobRunner(const JobRunner&) = delete;
  JobRunner& operator=(const JobRunner&) = delete;
  ~JobRunner() { kill_descendants(); }

  int run() {
    for (move_on_if_due(); phase_ != Phase::done; move_on_if_due()) wait_for_events();
    const int status = failure_.value_or(relay_.lost_output() ? 1 : 0);
    return hosts_ ? hosts_->tell_outer_launcher(status) : status;
  }

 private:
  /// A job passes through these in order. It moves on at `deadline_`, if there is one.
  enum class Phase {
    meeting,  ///< No process has been started.
    running,
    terminating,  ///< Every process has been sent SIGTERM.
    concluding,   ///< No process is left on this host.
    flushing,     ///< Only output is left.
    done,
  };

  [[nodiscard]] std::uint16_t master_port() const { return net::Endpoint::of(master_port_).port(); }
  [[nodiscard]] bool monitors() const { return monitor_ && phase_ == Phase::running; }

  void move_on_if_due() {
    if (deadline_ && Clock::now() >= *deadline_) on_deadline();
    if (phase_ == Phase::meeting) hosts_ ? start_if_met() : start_alone();
    if (monitors() && monitor_->must_end()) start_terminating();

    const bool is_idle =
        phase_ == Phase::running && ranks_.empty() && !(monitor_ && monitor_->goes_on_elsewhere());
    if (is_idle) move_on_within(kLinger);
    if ((is_idle || phase_ == Phase::terminating) && !has_children()) start_concluding();

    if (phase_ == Phase::concluding) conclude_if_possible();
    if (phase_ == Phase::flushing && relay_.all_written() && (!hosts_ || hosts_->may_exit())) {
      if (hosts_) hosts_->publish();
      phase_ = Phase::done;
    }
  }

  void start_alone() {
    phase_ = Phase::running;
    ranks_.set_addresses(JobAddresses::for_one_host(master_port()));
    if (monitor_) return monitor_->start_founders();
    for (int rank = 0; rank < options_.size(); ++rank) ranks_.start_founder(rank, "");
  }

  void start_if_met() {
    if (hosts_->refusal() || !interruptions_.empty()) {
      failure_ = hosts_->refusal() ? *hosts_->refusal() : 128 + *interruptions_.begin();
      return start_flushing();
    }
    const hosts::HostGroup::Role role = hosts_->role();
    if (role == hosts::HostGroup::Role::none_yet) return;

    phase_ = Phase::running;
    hosts_->set_stage(hosts::Stage::running);
    take_news_of_hosts();
    try {
      role == hosts::HostGroup::Role::founder ? monitor_->start_founders()
                                              : monitor_->start_newcomers();
    } catch (const ExecError& error) {
      monitor_->abort(
          fmt::format("host {} ({}) {}", *options_.host_index, host_name(), error.what()),
          error.exit_status());
    }
  }

  void take_news_of_hosts() {
    ranks_.set_addresses(hosts_->addresses());
    monitor_->set_other_hosts(hosts_->others());
  }

  void wait_for_events() {
    Instant wake = monitors() ? monitor_->advance() : Instant::max();
    if (deadline_) wake = std::min(wake, *deadline_);
    if (hosts_ && monitors()) hosts_->set_census(monitor_->own_census(), monitor_->has_formed());
    if (hosts_) wake = std::min(wake, hosts_->publish());

    std::vector<pollfd> events = relay_.interests();
    const std::size_t own = events.size();
    if (monitors()) monitor_->add_interests(events);
    const std::size_t sockets = events.size() - own;
    if (hosts_) events.push_back(hosts_->interest());
    events.push_back({signals_.get(), POLLIN, 0});
    events.push_back({parent_pipe_.get(), POLLIN, 0});

    int timeout_ms = -1;
    if (wake != Instant::max()) {
      const auto left = std::chrono::ceil<milliseconds>(wake - Clock::now());
      timeout_ms = static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
    }
    if (poll(events.data(), events.size(), timeout_ms) < 0 && errno != EINTR) {
      throw system_error("wait for the ranks", errno);
    }

    relay_.advance(std::span(events).first(own));
    // Before the notices, since a rank that joins is answered with the faults that are its own.
    if (hosts_ && hosts_->receive() && phase_ != Phase::meeting) take_news_of_hosts();
    if (std::ranges::any_of(std::span(events).subspan(own, sockets), &pollfd::revents)) {
      monitor_->read_notices();
    }
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      if (info.ssi_signo == SIGCHLD) {
        reap(static_cast<pid_t>(info.ssi_pid));
      } else {
        pass_on(static_cast<int>(info.ssi_signo));
      }
    }
    if (events.back().revents != 0) phase_ = Phase::done;
  }

  /// No deadline comes with a signal: a rank may take its time to write a checkpoint.
  void pass_on(int signal) {
    // What a terminal sends goes to a rank's whole process group, as it would without a launcher.
    // The user's own signals would kill a rank's helpers, which do not expect them.
    const bool rank_alone = signal == SIGUSR1 || signal == SIGUSR2;
    const bool stops_or_continues = signal == SIGTSTP || signal == SIGCONT;
    for (const pid_t pid : ranks_.pids()) {
      if (!stops_or_continues && monitor_ && monitor_->is_spare(pid)) continue;
      kill(rank_alone ? pid : -pid, signal == SIGTSTP ? SIGSTOP : signal);
    }
    if (monitor_ && signal == SIGTSTP) monitor_->pause();
    if (monitor_ && signal == SIGCONT) monitor_->resume();
    if (rank_alone || stops_or_continues || is_ignored(signal)) return;
    if (interruptions_.empty()) interrupted_at_ = Clock::now();
    interruptions_.insert(signal);
    if (monitor_) monitor_->interrupt();
    if (hosts_) hosts_->interrupt();
    if (phase_ == Phase::flushing) {
      failure_ = failure_.value_or(128 + signal);
      move_on_within(milliseconds{0});
    }
  }

  /// `first` is the child that raised SIGCHLD. Any that ended after it raised none of their own,
  /// and wait() would give them in the order of their birth.
  void reap(pid_t first) {
    int status = 0;
    if (first > 0 && waitpid(first, &status, WNOHANG) == first) on_exit(first, status);
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) on_exit(pid, status);
  }

  void on_exit(pid_t pid, int status) {
    // A rank's last notices and last output belong before the message about its end.
    if (monitors()) monitor_->read_notices();
    const std::optional<std::string> name = ranks_.remove(pid);
    if (!name || phase_ != Phase::running) return;
    if (monitor_ ? monitor_->on_exit(pid, status) : status != 0) on_failure(*name, pid, status);
  }

  void on_failure(const std::string& name, pid_t pid, int status) {
    const bool asked_for = WIFSIGNALED(status) && interruptions_.contains(WTERMSIG(status));
    if (!asked_for) relay_.say(fmt::format("{} (pid {}) {}.", name, pid, describe_end(status)));
    if (!monitor_) failure_ = failure_.value_or(exit_status_of(status));
    if (!options_.elastic) move_on_within(options_.grace);
  }

  void move_on_within(milliseconds time) {
    deadline_ = std::min(deadline_.value_or(Clock::time_point::max()), Clock::now() + time);
  }

  void on_deadline() {
    deadline_.reset();
    if (phase_ == Phase::running) {
      start_terminating();
    } else if (phase_ == Phase::terminating) {
      for (const pid_t pid : kill_descendants())
        relay_.say(fmt::format("pid {} has outlived SIGKILL, and is left behind.", pid));
      start_concluding();
    } else {
      phase_ = Phase::done;
    }
  }

  void start_terminating() {
    if (!ranks_.empty()) {
      relay_.say(fmt::format("ending the ranks that still run: {}.", ranks_.labels()));
    }
    signal_descendants(SIGTERM);
    signal_descendants(SIGCONT);  // A stopped process would not act on it.
    phase_ = Phase::terminating;
    move_on_within(kKillTimeout);
  }

  void start_concluding() {
    ranks_.clear();
    relay_.close_sources();
    if (monitor_) monitor_->close();
    phase_ = Phase::concluding;
    deadline_.reset();
  }

  void conclude_if_possible() {
    if (hosts_ && !interruptions_.empty() && hosts_->goes_on_elsewhere()) {
      if (Clock::now() < interrupted_at_ + kTimeForSignalToSpread) return;
      relay_.say(fmt::format("host {} leaves the job to the others.", *options_.host_index));
      hosts_->set_stage(hosts::Stage::left);
      failure_ = 128 + *interruptions_.begin();
      return start_flushing();
    }
    if (hosts_) {
      hosts_->set_stage(hosts::Stage::done);
      if (!hosts_->are_all_done()) return;
      take_news_of_hosts();
    }
    if (monitor_) report(monitor_->summarize(), !hosts_ || hosts_->others().is_leader);
    if (hosts_) hosts_->set_stage(hosts::Stage::closing);
    start_flushing();
  }

  void start_flushing() {
    phase_ = Phase::flushing;
    if (!interruptions_.empty()) move_on_within(kKillTimeout);
  }

  void report(const RunSummary& summary, bool is_leader) {
    if (options_.has_summary() && is_leader) {
      for (const std::string& line : to_lines(summary)) relay_.say(line);
    } else if (options_.has_summary() && !summary.survived) {
      relay_.say(verdict(summary));
    }
    if (!summary.survived) failure_ = summary.status;

    const std::string& path = options_.summary_path;
    if (!path.empty() && !write_summary(summary, path)) {
      relay_.say(fmt::format("cannot write {}: {}.", path, std::strerror(errno)));
      failure_ = failure_.value_or(1);
    }
  }

  const RunOptions& options_;
  const Descriptor& parent_pipe_;
  Descriptor signals_;
  OutputRelay relay_;
  Descriptor master_port_ = reserve_port_for_ranks();
  RankProcesses ranks_;
  Journal journal_{options_.hosts > 1};
  std::optional<ElasticMonitor> monitor_;
  std::optional<hosts::HostGroup> hosts_;

  Phase phase_ = Phase::meeting;
  std::optional<Clock::time_point> deadline_;
  std::optional<int> failure_;   ///< The job's exit status, once it has failed.
  std::set<int> interruptions_;  ///< The signals passed on that ask a process to end.
  Instant interrupted_at_;
};

}  // namespace

int run_job(RunOptions options, const InheritedState& inherited, const Descriptor& parent_pipe) {
  std::optional<bootstrap::Settings> meeting;
  if (options.hosts > 1) {
    meeting = hosts::read_host_settings(options);
    options.host_index = meeting->rank;
  }
  try {
    return JobRunner(options, meeting, inherited, parent_pipe).run();
  } catch (const ExecError& error) {
    fmt::print(stderr, "collectives run: {}\n", error.what());
    return error.exit_status();
  }
}

}  // namespace collectives::cli
