#include "support/processes.hpp"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

// Defined only in builds with AddressSanitizer.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] int __lsan_do_recoverable_leak_check();

namespace collectives::testing {
namespace {

int count_entries(const char* directory) {
  return static_cast<int>(std::distance(std::filesystem::directory_iterator(directory), {}));
}

bool is_in_state(pid_t process, const char* state) {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), line);
  return line.find(std::string(") ") + state + " ") != std::string::npos;
}

[[noreturn]] void run_child(const std::function<void()>& body) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const ::testing::TestResult& result =
      *::testing::UnitTest::GetInstance()->current_test_info()->result();
  const int failures_before = result.total_part_count();
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "process " << getpid() << " threw: " << error.what();
  }
  const bool leaked =
      __lsan_do_recoverable_leak_check != nullptr && __lsan_do_recoverable_leak_check() != 0;
  std::fflush(nullptr);
  _exit(leaked || result.total_part_count() != failures_before ? 1 : 0);
}

}  // namespace

bool wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      ADD_FAILURE() << "a condition never came true";
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

void Processes::wait_all() {
  while (!children_.empty()) wait(children_.front());
}

pid_t Processes::start(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) run_child(body);
  if (child < 0) throw std::runtime_error("fork failed");
  children_.push_back(child);
  return child;
}

void Processes::wait(pid_t child) {
  std::erase(children_, child);
  int status = 0;
  if (!wait_until([&] { return waitpid(child, &status, WNOHANG) == child; })) {
    ::kill(child, SIGKILL);
    waitpid(child, &status, 0);
  }
  // A later child may get the same pid.
  const int expected = std::erase(doomed_, child) != 0 ? SIGKILL : 0;
  EXPECT_EQ(status, expected) << "the wait status of process " << child;
}

void Processes::kill(pid_t child) {
  expect_killed(child);
  ::kill(child, SIGKILL);
  wait(child);
}

void wait_until_stopped(pid_t process) {
  wait_until([&] { return is_in_state(process, "T"); });
}

void wait_until_asleep(pid_t process) {
  // One look could catch it in a short wait for a lock.
  int looks = 0;
  wait_until([&] {
    looks = is_in_state(process, "S") ? looks + 1 : 0;
    return looks == 10;
  });
}

void hang() {
  while (true) pause();
}

int open_descriptors() { return count_entries("/proc/self/fd"); }
int running_threads() { return count_entries("/proc/self/task"); }

long memory_kib(const char* field) {
  std::ifstream status("/proc/self/status");
  long kib = -1;
  for (std::string word; status >> word;) {
    if (word == std::string(field) + ":") status >> kib;
  }
  return kib;
}

}  // namespace collectives::testing
