// Open MPI's mpirun outlives a host only with --enable-recovery. It then waits for that host's
// process for ever.
#pragma once

#include "bootstrap/settings.hpp"

namespace collectives::cli::hosts {

/// If that is how this launcher was started, has mpirun end, and tells it the job's
/// `status`.
void end_mpirun(const bootstrap::Settings& settings, int status);

}  // namespace collectives::cli::hosts
