// Facts about the machine that this process runs on.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace collectives {

std::string host_name();

/// Equal in processes that run under one kernel, and so share its processors.
std::string kernel_id();

/// The processors that the calling thread may run on.
std::vector<int> allowed_cpus();

/// Their number, or the tightest CPU quota if that is less.
double usable_cores();

/// Of all the host's level-3 caches together. Empty if the kernel names none.
std::optional<std::size_t> last_level_cache_bytes();

}  // namespace collectives
