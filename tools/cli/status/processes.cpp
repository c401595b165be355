#include "processes.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "../run/descendants.hpp"
#include "base/fail.hpp"
#include "net/listeners.hpp"

namespace collectives::cli::status {
namespace {

/// From what a descriptor's link in /proc says, to the socket's name.
using ListenerNames = std::map<std::string, std::string>;

std::filesystem::path folder_of(pid_t pid) { return fmt::format("/proc/{}", pid); }

/// The library's Unix listeners in this network namespace.
ListenerNames read_listener_names() {
  constexpr std::string_view kListening = "00010000";
  constexpr std::string_view kStream = "0001";
  const std::string prefix = fmt::format("@{}", net::kListenerPrefix);

  ListenerNames names;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    std::istringstream fields(line);
    std::string unused, flags, type, inode, name;
    fields >> unused >> unused >> unused >> flags >> type >> unused >> inode >> std::ws;
    std::getline(fields, name);
    if (flags == kListening && type == kStream && name.starts_with(prefix)) {
      names[fmt::format("socket:[{}]", inode)] = name.substr(1);
    }
  }
  return names;
}

bootstrap::Environment read_environment_of(pid_t pid) {
  std::map<std::string, std::string> values;
  std::ifstream file(folder_of(pid) / "environ");
  for (std::string entry; std::getline(file, entry, '\0');) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos || equals + 1 == entry.size()) continue;
    values.try_emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return [values = std::move(values)](const char* name) {
    const auto found = values.find(name);
    return found == values.end() ? std::nullopt : std::optional(found->second);
  };
}

/// A process may end at any moment, and is then left out.
std::vector<MemberProcess> member_processes_among(const std::vector<pid_t>& pids) {
  const ListenerNames names = read_listener_names();
  std::vector<MemberProcess> processes;
  for (const pid_t pid : pids) {
    std::vector<net::Endpoint> listeners;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder_of(pid) / "fd", error), end; entry != end;
         entry.increment(error)) {
      const auto name = names.find(std::filesystem::read_symlink(*entry, error));
      if (name != names.end()) listeners.push_back(net::Endpoint::local(name->second));
    }
    if (!listeners.empty()) processes.push_back({pid, listeners, read_environment_of(pid)});
  }
  return processes;
}

}  // namespace

std::vector<MemberProcess> member_processes_under(pid_t pid) {
  if (access((folder_of(pid) / "fd").c_str(), R_OK) != 0) {
    if (errno == ENOENT) fail(ErrorCode::bootstrap, "there is no process {}.", pid);
    fail(ErrorCode::bootstrap,
         "this user may not look into process {}. Give its job's rendezvous and secret instead.",
         pid);
  }
  std::vector<MemberProcess> itself = member_processes_among({pid});
  return itself.empty() ? member_processes_among(descendants_of(pid)) : itself;
}

std::vector<MemberProcess> member_processes_at(const std::string& rendezvous) {
  std::vector<pid_t> own;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    struct stat status{};
    if (pid != 0 && stat(entry.path().c_str(), &status) == 0 && status.st_uid == geteuid()) {
      own.push_back(pid);
    }
  }
  std::vector<MemberProcess> processes = member_processes_among(own);
  // `collectives run --hosts` adds addresses to both ends of the list that it was given.
  const auto as_list = [](std::string_view text) {
    constexpr std::string_view kTcp = "tcp://";
    return "," + std::string(text.starts_with(kTcp) ? text.substr(kTcp.size()) : text) + ",";
  };
  std::erase_if(processes, [&](const MemberProcess& process) {
    const std::string given = process.environment("COLLECTIVES_RENDEZVOUS").value_or("");
    return as_list(bootstrap::trimmed(given)).find(as_list(rendezvous)) == std::string::npos;
  });
  return processes;
}

}  // namespace collectives::cli::status
