// The services through which a launcher tells its ranks about their job, and lets them tell each
// other something.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace collectives::bootstrap {

// What a launcher tells through its own channel, under names that no variable has.
inline constexpr char kPmixJobSize[] = "pmix.job.size";
inline constexpr char kPmixLocalSize[] = "pmix.local.size";
inline constexpr char kHydraProxy[] = "hydra.proxy";

/// The process's environment, with those names added. Looking one up asks the launcher.
std::optional<std::string> environment_with_launcher(const char* name);

/// One of the two sizes. Throws `bootstrap`.
int ask_pmix_for_size(const char* key);

/// Has the launcher end all its processes. It may or may not exit with `status`. Throws
/// `bootstrap`.
void abort_through_pmix(int status);

/// Names the process that serves PMI_FD, of which MPICH's mpiexec starts one for each job and host.
/// It says nothing on that descriptor, so it leaves a rank free to end as it likes.
std::optional<std::string> identify_hydra_proxy();

/// Called on the launcher's rank 0 alone. The text is printable, without blanks or `=`, and at most
/// kLongestAnnouncement long.
using Announce = std::function<std::string()>;

inline constexpr std::size_t kLongestAnnouncement = 900;

// Each returns rank 0's text, or throws `bootstrap`. Every rank calls it, once. The connection to
// the launcher stays until the process exits, since MPI may use it too and neither kind can be
// opened twice.

/// Open MPI's mpirun and its kin. It loads the system's libpmix.
std::string broadcast_through_pmix(const Announce& announce, Instant deadline);

/// MPICH's mpiexec and its kin: version 1 of the PMI wire protocol, on the descriptor PMI_FD.
std::string broadcast_through_pmi(const Announce& announce, Instant deadline);

}  // namespace collectives::bootstrap
