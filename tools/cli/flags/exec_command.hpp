// The flags of `collectives exec`.
#pragma once

#include "../exec/exec.hpp"
#include "program_words.hpp"

namespace collectives::cli {

class ExecCommand {
 public:
  explicit ExecCommand(CLI::App& app)
      : flags_(app.add_subcommand(
            "exec",
            "Run an unchanged MPI or NCCL program on the library: exec --mpi -- ./program")) {
    flags_->prefix_command();
    flags_->footer("The program and its arguments follow the options, after `--`.");
    flags_->add_flag("--mpi", request_.mpi, "Take over MPI's blocking collectives");
    flags_->add_flag("--nccl", request_.nccl, "Stand in for NCCL");
  }

  [[nodiscard]] bool chosen() const { return flags_->parsed(); }

  [[noreturn]] void execute(const std::vector<std::string>& after_dashes) {
    request_.command = program_words(*flags_, after_dashes);
    if (!request_.mpi && !request_.nccl) throw UsageError("exec needs --mpi, --nccl or both.");
    if (request_.command.empty()) {
      throw UsageError("exec needs a program: collectives exec --mpi -- ./program args");
    }
    exec(request_);
  }

 private:
  CLI::App* flags_;
  ExecRequest request_;
};

}  // namespace collectives::cli
