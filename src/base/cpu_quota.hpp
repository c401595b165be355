// The limits that cgroups put on this process's processor time, as a container's does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <tuple>
#include <vector>

namespace collectives {

/// All processes in the cgroup share it, however many cores they may run on.
struct CpuQuota {
  std::uint64_t cgroup = 0;  ///< Its inode, which is the same in every container of one kernel.
  std::uint64_t millicores = 0;

  [[nodiscard]] double cores() const { return static_cast<double>(millicores) / 1000; }

  static auto fields(auto& self) { return std::tie(self.cgroup, self.millicores); }
};

/// Those of the process's cgroup, of version 1 or 2, and of each ancestor that it can see. `self`
/// holds the files `cgroup` and `mountinfo`.
std::vector<CpuQuota> cpu_quotas(const std::filesystem::path& self = "/proc/self");

}  // namespace collectives
