#include "calls.hpp"

#include <cstdio>
#include <cstdlib>

namespace collectives::stand_in {

void abort_for(const char* rule) {
  std::fprintf(stderr, "CUDA stand-in: %s.\n", rule);
  std::abort();
}

void require_runtime() {
  static constinit std::atomic<std::uint64_t> exiting_thread{0};  // Orders nothing.
  [[maybe_unused]] static const int status =
      std::atexit([] { exiting_thread.store(this_thread().id, std::memory_order_relaxed); });
  const std::uint64_t exiting = exiting_thread.load(std::memory_order_relaxed);
  if (exiting != 0 && exiting != this_thread().id)
    abort_for("no other thread may call the runtime while the process exits");
}

std::uint64_t new_id() {
  static constinit std::atomic<std::uint64_t> last{0};  // Orders nothing.
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

ThreadState& this_thread() {
  static constinit thread_local ThreadState state;
  if (state.id == 0) state.id = new_id();
  return state;
}

Counts counts() {
  return {.launches = tallies.launches.get(),
          .calls = this_thread().calls,
          .device_bytes = tallies.device_bytes.get(),
          .pinned_bytes = tallies.pinned_bytes.get(),
          .allocations = tallies.allocations.get(),
          .copied_bytes = tallies.copied_bytes.get()};
}

}  // namespace collectives::stand_in
