#include "descendants.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

namespace collectives::cli {
namespace {

/// From parent to child, for every process. /proc/PID/task/TID/children would be cheaper, but not
/// every kernel has it.
std::multimap<pid_t, pid_t> read_process_tree() {
  std::multimap<pid_t, pid_t> tree;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    if (pid == 0) continue;

    // "pid (name) state parent ...", where the name may hold any character.
    std::string text;
    std::getline(std::ifstream(entry.path() / "stat"), text, '\0');
    std::istringstream fields(text.substr(text.rfind(')') + 1));
    char state = 0;
    if (pid_t parent = 0; fields >> state >> parent) tree.emplace(parent, pid);
  }
  return tree;
}

}  // namespace

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  std::multimap<pid_t, pid_t> tree = read_process_tree();
  std::vector<pid_t> descendants;
  for (std::vector<pid_t> parents{ancestor}; !parents.empty();) {
    const auto children = tree.equal_range(parents.back());
    parents.pop_back();
    for (auto child = children.first; child != children.second; ++child) {
      descendants.push_back(child->second);
      parents.push_back(child->second);
    }
    tree.erase(children.first, children.second);
  }
  return descendants;
}

int signal_descendants(int signal) {
  int signalled = 0;
  for (const pid_t pid : descendants_of(getpid())) {
    if (kill(pid, signal) == 0) ++signalled;
  }
  return signalled;
}

std::vector<pid_t> kill_descendants() {
  // A process that frees much memory takes seconds. One that is stuck in a driver never ends.
  static const auto give_up_at = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  // A process may fork between the scan and the signal, so scan until nothing is found.
  while (signal_descendants(SIGKILL) > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (std::chrono::steady_clock::now() >= give_up_at) break;
  }
  return descendants_of(getpid());
}

}  // namespace collectives::cli
