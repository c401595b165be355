#include "mpirun.hpp"

#include <collectives/error.hpp>

#include <fmt/format.h>

#include <thread>

#include "bootstrap/launcher_services.hpp"

namespace collectives::cli::hosts {
namespace {

/// The other launchers end at the same time, and mpirun has yet to print their last lines.
constexpr std::chrono::seconds kTimeForLastOutput{1};

}  // namespace

int end_mpirun(const bootstrap::Settings& settings, int status) {
  if (settings.launcher != "mpirun" ||
      bootstrap::process_environment("OMPI_MCA_orte_enable_recovery").value_or("0") == "0") {
    return status;
  }
  std::this_thread::sleep_for(kTimeForLastOutput);
  try {
    bootstrap::abort_through_pmix(status);
    return 0;  // It takes no status for its own, and any other than this one keeps it waiting.
  } catch (const Error& error) {
    fmt::print(stderr, "collectives run: the job has ended, but mpirun cannot be told: {}\n",
               error.what());
    return status;
  }
}

}  // namespace collectives::cli::hosts
