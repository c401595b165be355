#include "host_checks.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <memory>

#include "../run/process.hpp"
#include "base/cpu_quota.hpp"
#include "base/host.hpp"
#include "logs/number_lists.hpp"

namespace collectives::cli {
namespace {

/// Returns the reader's wait status; it exits with the errno value. The two are siblings, as ranks
/// are: Yama lets a parent read its child even where it forbids that between ranks.
int read_between_siblings() {
  std::signal(SIGCHLD, SIG_DFL);
  const auto start = [] {
    const pid_t pid = fork();
    if (pid < 0) throw system_error("start a process", errno);
    return pid;
  };

  char byte = 0;
  Pipe release = make_pipe();
  const pid_t holder = start();
  if (holder == 0) {
    release.write_end = {};
    _exit(static_cast<int>(read(release.read_end.get(), &byte, 1)));
  }
  const pid_t reader = start();
  if (reader == 0) {
    const iovec place{&byte, 1};
    _exit(process_vm_readv(holder, &place, 1, &place, 1, 0) == 1 ? 0 : errno);
  }

  int status = 0;
  waitpid(reader, &status, 0);
  release.write_end = {};
  waitpid(holder, nullptr, 0);
  return status;
}

}  // namespace

std::string describe_system() {
  utsname names{};
  uname(&names);
  return fmt::format("{}, {} {} {}", names.nodename, names.sysname, names.release, names.machine);
}

std::string describe_cpus() {
  const std::vector<int> allowed = allowed_cpus();
  const std::vector<CpuQuota> quotas = cpu_quotas();
  const std::string quota =
      quotas.empty() ? ""
                     : fmt::format("; CPU quota {:g}",
                                   std::ranges::min(quotas, {}, &CpuQuota::millicores).cores());
  return fmt::format("{} online; this process may use {:g} (affinity {}{})",
                     sysconf(_SC_NPROCESSORS_ONLN), usable_cores(),
                     logs::format_ranges(allowed, {.separator = ",", .most_items = SIZE_MAX}),
                     quota);
}

std::string describe_open_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return fmt::format("{} (ulimit -n can raise it to {})", limit.rlim_cur, limit.rlim_max);
}

std::string describe_single_copy() {
  const int status = read_between_siblings();
  if (status == 0) return "works";
  return fmt::format("refused ({}), so large messages over shm are copied twice",
                     WIFEXITED(status) ? std::strerror(WEXITSTATUS(status))
                                       : "the reader " + describe_end(status));
}

std::vector<std::string> describe_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {system_error("list them", errno).what()};
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  std::map<std::string, std::vector<std::string>> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr == nullptr ? AF_UNSPEC : entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    const char* state = (entry->ifa_flags & IFF_UP) != 0 ? "" : " (down)";
    addresses[fmt::format("{}{}", entry->ifa_name, state)].emplace_back(text.data());
  }

  std::vector<std::string> lines;
  lines.reserve(addresses.size());
  for (const auto& [name, list] : addresses) {
    lines.push_back(fmt::format("{}: {}", name, fmt::join(list, ", ")));
  }
  return lines;
}

}  // namespace collectives::cli
