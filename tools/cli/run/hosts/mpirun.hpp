// Open MPI's mpirun outlives a host only with --enable-recovery. It then waits for that host's
// process for ever.
#pragma once

#include "bootstrap/settings.hpp"

namespace collectives::cli::hosts {

/// If that is how this launcher was started, has mpirun end. Returns what to exit with in place of
/// the job's `status`.
int end_mpirun(const bootstrap::Settings& settings, int status);

}  // namespace collectives::cli::hosts
