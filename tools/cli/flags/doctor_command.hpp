// The flags of `collectives doctor`.
#pragma once

#include <CLI/CLI.hpp>

#include "../doctor/doctor.hpp"
#include "notation/notation.hpp"

namespace collectives::cli {

class DoctorCommand {
 public:
  explicit DoctorCommand(CLI::App& app)
      : flags_(app.add_subcommand(
            "doctor", "Check this host and the settings, and under a launcher the links")) {
    flags_->add_flag("--local", request_.local, "Try no link, and wait for no other rank");
    flags_->add_option("--timeout", timeout_, "How long the other ranks have to come (1min)")
        ->type_name("TIME");
  }

  [[nodiscard]] bool chosen() const { return flags_->parsed(); }

  int execute() {
    request_.timeout = parse_time(timeout_);
    if (request_.timeout.count() == 0) throw UsageError("--timeout cannot be 0.");
    return doctor(request_);
  }

 private:
  CLI::App* flags_;
  DoctorRequest request_;
  std::string timeout_ = "1min";
};

}  // namespace collectives::cli
