// `collectives exec`
#pragma once

#include <string>
#include <vector>

namespace collectives::cli {

struct ExecRequest {
  bool mpi = false;
  bool nccl = false;
  std::vector<std::string> command;
};

/// Becomes the program, with those layers preloaded. Throws if one is missing. Exits as a shell
/// does if the program cannot be run.
[[noreturn]] void exec(ExecRequest request);

}  // namespace collectives::cli
