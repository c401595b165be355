// What the cluster's launcher and the environment tell `collectives run --hosts`.
#pragma once

#include "../run.hpp"
#include "bootstrap/settings.hpp"

namespace collectives::cli::hosts {

/// Where the launchers meet, and their secret. `rank` is this host's index. It may wait for mpirun
/// and start threads, and so is for the runner alone.
bootstrap::Settings read_host_settings(const RunOptions& options);

/// Those on which all launchers must agree, each as words for a message, in a fixed order.
std::vector<std::string> common_flags(const RunOptions& options);

}  // namespace collectives::cli::hosts
