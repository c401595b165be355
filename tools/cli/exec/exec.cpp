#include "exec.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "../forward.hpp"
#include "base/modules.hpp"

namespace collectives::cli {
namespace {

/// Puts the layer before what is preloaded already, which would hide it. Returns its path.
std::string preload_layer(std::string_view name, std::string_view advice = {}) {
  const std::string found = file_of_module(fmt::format("libcollectives_{}", name));
  if (found.empty()) {
    throw std::runtime_error(fmt::format(
        "exec --{0} needs lib/collectives/libcollectives_{0}.so, which this installation lacks.{1}",
        name, advice));
  }
  std::string file = std::filesystem::canonical(found);
  if (file.find_first_of(" :") != std::string::npos) {
    throw std::runtime_error(fmt::format(
        "exec cannot preload \"{}\", since LD_PRELOAD takes no path with a blank or a colon. Move "
        "the installation.",
        file));
  }
  const char* others = std::getenv("LD_PRELOAD");
  setenv("LD_PRELOAD", (others != nullptr && *others != '\0' ? file + ":" + others : file).c_str(),
         1);
  return file;
}

}  // namespace

void exec(ExecRequest request) {
  if (request.mpi) preload_layer("mpi", " Build it with the headers of Open MPI or MPICH.");
  if (request.nccl) {
    // vLLM opens NCCL by its path, past whatever is preloaded.
    setenv("VLLM_NCCL_SO_PATH", preload_layer("nccl").c_str(), 1);
  }
  const std::string& program = request.command.front();
  execvp(program.c_str(), argv_of(request.command).data());
  const int error = errno;
  fmt::print(stderr, "collectives: cannot run {}: {}.\n", program, std::strerror(error));
  std::exit(error == ENOENT ? 127 : 126);
}

}  // namespace collectives::cli
