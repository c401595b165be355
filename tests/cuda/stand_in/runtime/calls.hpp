// What all entry points share: how one fails, and the state of the thread and of the process.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>

#include "counts.hpp"

namespace collectives::stand_in {

/// Ends a call with an error. The driver's errors have the same numbers as the runtime's.
struct Refusal {
  cudaError_t error;
};

inline void require(bool holds, cudaError_t otherwise = cudaErrorInvalidValue) {
  if (!holds) throw Refusal{otherwise};
}

/// For an offence that CUDA would not report.
[[noreturn]] void abort_for(const char* rule);

struct ThreadState {
  std::int64_t calls = 0;
  std::uint64_t id = 0;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  bool in_destructor = false;  ///< Of a user object.
};

ThreadState& this_thread();

/// Never the same twice in a process, and never 0.
std::uint64_t new_id();

/// It orders nothing, since that would hide races between ranks from ThreadSanitizer.
class Tally {
 public:
  void add(std::int64_t amount) { value_.fetch_add(amount, std::memory_order_relaxed); }
  [[nodiscard]] std::int64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::int64_t> value_{0};
};

struct Tallies {
  Tally launches;
  Tally device_bytes;
  Tally pinned_bytes;
  Tally allocations;
  Tally copied_bytes;
  Tally illegal_accesses;
};

inline constinit Tallies tallies;

Counts counts();

inline bool is_broken() { return tallies.illegal_accesses.get() != 0; }
inline void require_health() { require(!is_broken(), cudaErrorIllegalAddress); }

/// The one of its type. It is never destroyed, as streams may still run at exit.
template <class T>
T& lasting() {
  static T* const only = new T;
  return *only;
}

/// The runtime destroys itself in an exit handler, which its first call registers.
void require_runtime();

/// For a call that works even after an illegal access.
template <class Body>
cudaError_t unchecked_call(Body body) {
  ThreadState& thread = this_thread();
  if (thread.in_destructor) abort_for("a user object's destructor must not call CUDA");
  ++thread.calls;
  try {
    require_runtime();
    body();
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    return refusal.error;
  }
}

template <class Body>
cudaError_t runtime_call(Body body) {
  return unchecked_call([&] {
    require_health();
    body();
  });
}

inline CUresult as_result(cudaError_t error) { return static_cast<CUresult>(error); }

template <class Body>
CUresult driver_call(Body body) {
  return as_result(runtime_call(body));
}

}  // namespace collectives::stand_in
