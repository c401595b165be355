// Reaching every process below this one, even one that has left its process group or session.
#pragma once

#include <sys/types.h>

#include <vector>

namespace collectives::cli {

/// Makes this process the parent of each descendant whose own parent dies. Then it has no
/// descendant when it has no child.
void adopt_orphans();

/// One that has ended counts until it has been waited for.
bool has_children();

/// Each comes after its parent.
std::vector<pid_t> descendants_of(pid_t ancestor);

/// Returns how many processes the signal was sent to.
int signal_descendants(int signal);

/// Waits until they are gone, but only up to ten seconds after its first call. Returns those that
/// are left, or that this user may not signal.
std::vector<pid_t> kill_descendants();

}  // namespace collectives::cli
