#include "base/cpu_quota.hpp"

#include <collectives/standard_streams.hpp>

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace collectives {
namespace {

bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

struct Cgroup {
  bool is_version_1 = false;
  std::filesystem::path path;
};

/// Lines are "ID:CONTROLLERS:PATH". A controller is in version 2, whose line lists none, unless a
/// hierarchy of version 1 has it.
std::optional<Cgroup> find_cpu_cgroup(const std::filesystem::path& file) {
  std::optional<Cgroup> unified;
  std::ifstream lines(file);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (lists_cpu(controllers)) return Cgroup{true, path};
    if (controllers.empty()) unified = Cgroup{false, path};
  }
  return unified;
}

/// mountinfo writes a blank or a backslash as a backslash and three octal digits.
std::string unescaped_path(std::string text) {
  for (std::size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    const auto code = static_cast<char>(std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8));
    text.replace(at, 4, 1, code);
  }
  return text;
}

/// From the top of the mount that shows the cgroup, down to that. A container's mount has the
/// container's own cgroup at its top, whatever the cgroup's path.
std::vector<std::filesystem::path> find_cgroup_folders(const std::filesystem::path& file,
                                                       const Cgroup& cgroup) {
  std::vector<std::filesystem::path> folders;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t dash = line.find(" - ");
    if (dash == std::string::npos) continue;
    std::string unused;
    std::string top;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream(line) >> unused >> unused >> unused >> top >> mount_point;
    std::istringstream(line.substr(dash)) >> unused >> type >> unused >> options;
    if (cgroup.is_version_1 ? type != "cgroup" || !lists_cpu(options) : type != "cgroup2") continue;
    const std::filesystem::path below = cgroup.path.lexically_relative(unescaped_path(top));
    if (below.empty() || *below.begin() == "..") continue;
    // A later mount may hide an earlier one.
    folders = {unescaped_path(mount_point)};
    for (const std::filesystem::path& name : below) {
      if (name != ".") folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

/// Without a quota, version 1 says -1 and version 2 says "max".
std::optional<CpuQuota> read_cpu_quota(const std::filesystem::path& folder, bool is_version_1) {
  std::int64_t quota_us = 0;
  std::int64_t period_us = 0;
  if (is_version_1) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota_us;
    std::ifstream(folder / "cpu.cfs_period_us") >> period_us;
  } else {
    std::ifstream(folder / "cpu.max") >> quota_us >> period_us;
  }
  struct stat status{};
  if (quota_us <= 0 || period_us <= 0 || stat(folder.c_str(), &status) != 0) return {};
  return CpuQuota{status.st_ino, static_cast<std::uint64_t>(quota_us) * 1000 / period_us};
}

}  // namespace

std::vector<CpuQuota> cpu_quotas(const std::filesystem::path& self) {
  reserve_standard_streams();
  std::vector<CpuQuota> quotas;
  const std::optional<Cgroup> cgroup = find_cpu_cgroup(self / "cgroup");
  if (!cgroup) return quotas;
  for (const std::filesystem::path& folder : find_cgroup_folders(self / "mountinfo", *cgroup)) {
    if (const auto quota = read_cpu_quota(folder, cgroup->is_version_1)) quotas.push_back(*quota);
  }
  return quotas;
}

}  // namespace collectives
