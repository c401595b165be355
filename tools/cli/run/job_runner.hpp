// The process that starts the ranks, watches them, and ends what is left of them.
#pragma once

#include <collectives/descriptor.hpp>

#include "process.hpp"
#include "run.hpp"

namespace collectives::cli {

/// Returns the job's exit status. The job is killed when `parent_pipe`, a pipe, loses its writer.
int run_job(RunOptions options, const InheritedState& inherited, const Descriptor& parent_pipe);

}  // namespace collectives::cli
