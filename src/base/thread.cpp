#include "base/thread.hpp"

#include <collectives/descriptor.hpp>

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "base/resource_limits.hpp"

namespace collectives {
namespace {

/// A new thread inherits the mask of the one that starts it.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    // Blocked, a thread's own fault would end the process without the program's handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
      sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

void ask_to_wake_promptly() {
  // The kernel's struct sched_attr, which older C libraries lack.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
      attributes.policy != SCHED_OTHER) {
    return;
  }
  attributes.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

std::thread start_thread(const char* name, std::function<void()> body) {
  reserve_memory_for_errors();
  const SignalsBlocked blocked;
  try {
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      release_memory_for_errors();  // Its stack may have left none for its first allocations.
      body();
    });
  } catch (const std::system_error& error) {
    throw system_error("start a thread", error.code().value());
  }
}

void keep_to_numa_node(int node) {
  cpu_set_t allowed;
  if (node < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  const std::string prefix = "/sys/devices/system/node/node" + std::to_string(node) + "/cpu";
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && access((prefix + std::to_string(cpu)).c_str(), F_OK) != 0) {
      CPU_CLR(cpu, &allowed);
    }
  }
  if (CPU_COUNT(&allowed) != 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace collectives
