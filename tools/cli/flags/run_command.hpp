// The flags of `collectives run`.
#pragma once

#include <cerrno>
#include <cstring>
#include <fstream>

#include "../run/python_script.hpp"
#include "../run/run.hpp"
#include "checks.hpp"
#include "notation/notation.hpp"
#include "program_words.hpp"

namespace collectives::cli {

class RunCommand {
 public:
  explicit RunCommand(CLI::App& app)
      : flags_(app.add_subcommand(
            "run", "Start a job, or this host's part of one: run -n 4 -- ./program args")) {
    flags_->prefix_command();
    flags_->footer(
        "The program and its arguments follow the options, after `--`. A .py file "
        "needs no interpreter named.");
    flags_->add_option("-n,--ranks", options_.local_size, "The number of ranks on each host")
        ->required()
        ->check(between(1, kMostRanks));
    CLI::Option* hosts = flags_->add_option("--hosts", options_.hosts,
                                            "Form one job with the launchers of so many hosts (1)");
    hosts->type_name("H")->check(between(1, kMostHosts));
    flags_
        ->add_option("--host-index", options_.host_index,
                     "Which of them this is, from 0 (as the cluster's launcher says)")
        ->type_name("I")
        ->check(between(0, kMostHosts - 1))
        ->needs(hosts);
    flags_->add_option("--timeout", timeout_, "How long to wait for the other hosts (10min)")
        ->type_name("TIME")
        ->needs(hosts);
    flags_->add_flag("-m,--module", is_module_, "The program is a Python module, as for python -m");
    flags_->add_flag("--no-tag", no_tag_, "Do not put the rank before each line of output");
    flags_->add_option("--grace", grace_s_, "How long ranks may go on after one has failed (3)")
        ->type_name("SECONDS")
        ->check(between(0, 86'400));
    flags_->add_flag("--elastic", options_.elastic, "Go on when a rank fails");
    flags_->add_flag("--respawn", options_.respawn, "Also replace it with a newcomer");
    CLI::Option* spares = flags_->add_option(
        "--spares", options_.spares,
        "Also keep so many newcomers waiting on each host, for a job that replaces ranks");
    spares->type_name("K")->check(between(0, kMostSpares));
    flags_
        ->add_option("--fault", faults_,
                     "Inject kill:2@1.5s, freeze:any@mtbf=5s+300ms, hang:0@call=120, "
                     "slow:1@1s+20ms or join@2s")
        ->type_name("FAULT")
        ->allow_extra_args(false);
    flags_->add_option("--seed", seed_, "For random faults (0)")->type_name("N");
    flags_->add_option("--summary", options_.summary_path, "Also write the faults there, as JSON")
        ->type_name("FILE");
  }

  [[nodiscard]] bool chosen() const { return flags_->parsed(); }

  int execute(const std::vector<std::string>& after_dashes) {
    options_.command = program_words(*flags_, after_dashes);
    if (options_.command.empty()) {
      throw UsageError("run needs a program: collectives run -n 4 -- ./program args");
    }
    options_.command = with_interpreter(options_.command, is_module_);
    options_.tag_output = !no_tag_;
    options_.grace = std::chrono::milliseconds(std::lround(grace_s_ * 1000));
    options_.respawn |= flags_->count("--spares") != 0;
    options_.elastic |= options_.respawn;
    options_.plan = parse_fault_plan(faults_, seed_);
    if (!timeout_.empty()) options_.timeout = parse_time(timeout_);
    check_hosts();
    check_members(options_.plan, options_.size(), options_.respawn);
    check_summary_path();
    return run(options_);
  }

 private:
  /// As many as may wait at one member.
  static constexpr int kMostSpares = 256;

  /// Each launcher has two connections to every other.
  static constexpr int kMostHosts = 1024;

  void check_hosts() const {
    if (options_.host_index >= options_.hosts) {
      throw UsageError(
          fmt::format("--host-index is {}, but with --hosts {} it must be from 0 to {}.",
                      *options_.host_index, options_.hosts, options_.hosts - 1));
    }
    if (options_.size() > kMostRanks) {
      throw UsageError(
          fmt::format("--hosts {} with -n {} makes {} ranks, and a job has at most {}.",
                      options_.hosts, options_.local_size, options_.size(), kMostRanks));
    }
    if (options_.timeout.count() == 0) throw UsageError("--timeout cannot be 0.");
  }

  /// Before the run, but without emptying the summary of an earlier one.
  void check_summary_path() const {
    const std::string& path = options_.summary_path;
    if (path.empty()) return;
    if (!options_.has_summary())
      throw UsageError("--summary needs --elastic, --respawn or --fault.");
    if (!std::ofstream(path, std::ios::app)) {
      throw UsageError(fmt::format("cannot write {}: {}.", path, std::strerror(errno)));
    }
  }

  CLI::App* flags_;
  RunOptions options_;
  bool is_module_ = false;
  bool no_tag_ = false;
  std::vector<std::string> faults_;
  std::string timeout_;
  std::string seed_ = "0";
  double grace_s_ = std::chrono::duration<double>(options_.grace).count();
};

}  // namespace collectives::cli
