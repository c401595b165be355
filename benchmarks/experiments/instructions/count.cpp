// Counts the instructions of a repeated 8-byte all-reduce between two ranks, by stepping through
// it.
//
//   collectives run -n 2 -- call-instructions
#include <collectives/communicator.hpp>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <thread>

namespace {

using collectives::Communicator;
using collectives::OnFailure;

volatile std::sig_atomic_t steps = 0;

/// While the processor's trap flag is set, each instruction raises SIGTRAP.
[[gnu::always_inline]] inline void toggle_trap_flag() {
  // The stack pointer first leaves the red zone.
  asm volatile("lea -128(%%rsp), %%rsp; pushf; xorq $0x100, (%%rsp); popf; lea 128(%%rsp), %%rsp"
               :
               :
               : "memory", "cc");
}

int steps_of(const auto& work) {
  steps = 0;
  toggle_trap_flag();
  work();
  toggle_trap_flag();
  return steps;
}

/// Ranks that are woken so often would else end up on one core, and have their calls timed.
void take_own_core(int rank) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  if (CPU_COUNT(&cpus) < 2) return;
  for (int cpu = 0, place = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus) && place++ != rank) CPU_CLR(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);
}

/// On rank 0. The median leaves out the calls that the counters time.
int count_instructions(Communicator& comm) {
  const std::array<float, 2> in{1, 2};
  std::array<float, 2> out{};
  const auto call = [&] { comm.all_reduce(in, out); };
  std::array<pid_t, 1> peer{getpid()};
  comm.broadcast(peer, {.root = 1});

  std::array<int, 21> counts{};
  for (int& count : counts) {
    for (int turn = 0; turn < 1000; ++turn) call();
    if (comm.rank() != 0) {
      call();
      continue;
    }
    // The peer's message is there by then, and it is stopped before it would ask to be woken.
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    kill(peer[0], SIGSTOP);
    count = steps_of(call) - steps_of([] {});
    kill(peer[0], SIGCONT);
  }
  std::ranges::sort(counts);
  return counts[counts.size() / 2];
}

}  // namespace

int main() try {
  std::signal(SIGTRAP, [](int) { steps = steps + 1; });
  Communicator world = Communicator::from_environment();
  if (world.size() != 2) throw std::runtime_error("it takes two ranks.");
  take_own_core(world.rank());
  for (const auto& [policy, name] :
       {std::pair{OnFailure::raise, "raise"}, {OnFailure::shrink, "shrink"}}) {
    Communicator comm = world.split(0, 0, {.on_failure = policy});
    const int count = count_instructions(comm);
    if (comm.rank() == 0) std::printf("%s: %d instructions\n", name, count);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "call-instructions: %s\n", error.what());
  return 1;
}
