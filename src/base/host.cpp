#include "base/host.hpp"

#include <collectives/standard_streams.hpp>
#include <collectives/transport.hpp>

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>

#include "base/cpu_quota.hpp"

namespace collectives {

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::string kernel_id() {
  const Descriptor file =
      open_descriptor([] { return open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC); });
  // Guessing here would make this process look like one on another host.
  if (!file && (errno == EMFILE || errno == ENFILE)) throw system_error("identify the host", errno);
  std::string id(36, '\0');
  return file && read(file.get(), id.data(), id.size()) == std::ssize(id) ? id : host_name();
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  cpu_set_t set;
  const bool known = sched_getaffinity(0, sizeof set, &set) == 0;
  const long count = known ? CPU_SETSIZE : sysconf(_SC_NPROCESSORS_ONLN);
  for (int cpu = 0; cpu < count; ++cpu) {
    if (!known || CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

double usable_cores() {
  auto cores = static_cast<double>(allowed_cpus().size());
  for (const CpuQuota& quota : cpu_quotas()) cores = std::min(cores, quota.cores());
  return cores;
}

std::optional<std::size_t> last_level_cache_bytes() {
  static const std::size_t total = [] {
    std::map<std::string, std::size_t> kib_by_sharers;
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
      const std::string folder =
          "/sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/cache/index3/";
      std::string sharers;
      reserve_standard_streams();
      std::ifstream(folder + "shared_cpu_list") >> sharers;
      if (!kib_by_sharers.contains(sharers))
        std::ifstream(folder + "size") >> kib_by_sharers[sharers];
    }
    std::size_t bytes = 0;
    for (const auto& [sharers, kib] : kib_by_sharers) bytes += kib << 10;
    return bytes;
  }();
  return total != 0 ? std::optional(total) : std::nullopt;
}

std::string local_domain() {
  // Abstract Unix sockets belong to a network namespace. Where /proc can't tell which, claim to
  // share it with no other process.
  struct stat status{};
  if (stat("/proc/thread-self/ns/net", &status) != 0) {
    return kernel_id() + "/pid" + std::to_string(getpid());
  }
  return kernel_id() + "/" + std::to_string(status.st_ino);
}

}  // namespace collectives
