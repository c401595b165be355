#include "environment.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "errors.hpp"

namespace collectives::mpi_layer {
namespace {

/// In lower case and without blanks around it, as the library reads its own.
std::string setting(const char* name) {
  const char* value = std::getenv(name);
  std::string text = value != nullptr ? value : "";
  text.erase(text.find_last_not_of(" \t") + 1);
  text.erase(0, text.find_first_not_of(" \t"));
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter & 0xff));
  return text;
}

bool mpi_takes_gpu_memory() {
  const auto says_so = [](const char* name) {
    const auto query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, name));
    return query != nullptr && query() != 0;
  };
  const auto is_on = [](const char* name) { return std::atoi(setting(name).c_str()) != 0; };
  constexpr std::array kQueries{"MPIX_Query_cuda_support", "MPIX_Query_rocm_support",
                                "MPIX_Query_hip_support", "MPIX_Query_ze_support"};
  // Intel's, Cray's and MVAPICH's.
  constexpr std::array kSwitches{"I_MPI_OFFLOAD", "MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_CUDA"};
  return std::ranges::any_of(kQueries, says_so) || std::ranges::any_of(kSwitches, is_on);
}

bool host_has_rdma() {
  return std::ranges::any_of(std::array{"/sys/class/infiniband", "/sys/class/cxi"},
                             [](const char* folder) {
                               std::error_code missing;
                               return !std::filesystem::is_empty(folder, missing) && !missing;
                             });
}

}  // namespace

Environment agree_on_environment(MPI_Comm world) {
  const std::string take = setting("COLLECTIVES_MPI_TAKE");
  if (!take.empty() && take != "auto" && take != "always") {
    throw Error(ErrorCode::invalid_argument,
                "COLLECTIVES_MPI_TAKE is \"" + take + "\", but must be auto or always.");
  }
  const std::string log = setting("COLLECTIVES_LOG");
  std::array<int, 5> on_any_rank{take == "always", take != "always",
                                 log == "info" || log == "debug", mpi_takes_gpu_memory(),
                                 host_has_rdma()};
  check("MPI_Allreduce", PMPI_Allreduce(MPI_IN_PLACE, on_any_rank.data(), on_any_rank.size(),
                                        MPI_INT, MPI_MAX, world));
  const auto [always, automatic, logs, is_gpu_aware, has_rdma] = on_any_rank;
  if (always != 0 && automatic != 0) {
    throw Error(ErrorCode::invalid_argument,
                "COLLECTIVES_MPI_TAKE is always on some ranks only. Have the launcher pass it to "
                "all of them.");
  }
  return {always != 0, logs != 0, is_gpu_aware != 0, has_rdma != 0};
}

}  // namespace collectives::mpi_layer
