// What the kernels need of a GPU. The tests have a file of the same name for the host, with which
// they compile the same kernels.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cuda/atomic>

#include "module/entry_points.hpp"

#define KERNEL_CODE __device__ __forceinline__
#define RARE_KERNEL_CODE __device__ __noinline__ inline
#define UNROLLED _Pragma("unroll")
#define NOT_UNROLLED _Pragma("unroll 1")

namespace collectives::kernels {

inline constexpr unsigned kWarpThreads = 32;
inline constexpr unsigned kMostThreads = cuda_module::kThreads;

/// That of an all-reduce among 32 ranks fits.
inline constexpr unsigned kMostNearProgramBytes = 16 << 10;

KERNEL_CODE unsigned thread_index() { return threadIdx.x; }
KERNEL_CODE unsigned thread_count() { return kMostThreads; }
KERNEL_CODE unsigned block_index() { return blockIdx.x; }
KERNEL_CODE unsigned block_count() { return gridDim.x; }

/// A barrier of the block. Returns whether all of its threads passed true.
KERNEL_CODE bool all_threads(bool holds) { return __syncthreads_and(holds ? 1 : 0) != 0; }

/// Every plain access to memory outside the thread block goes through one of these two, or
/// start_load().
template <class T>
KERNEL_CODE T* reach(T* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

/// For pinned memory that holds no payload.
template <class T>
KERNEL_CODE T* reach_flags(T* address) {
  return reach(address);
}

/// Starts to load the first `bytes` of a T into shared memory.
template <class T>
KERNEL_CODE void start_load(T* to, const std::byte* from, unsigned bytes) {
  const auto shared = static_cast<unsigned>(__cvta_generic_to_shared(to));
  if constexpr (sizeof(T) == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(from),
                 "r"(bytes)
                 : "memory");
  } else {
    static_assert(sizeof(T) == 4);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared), "l"(from), "r"(bytes)
                 : "memory");
  }
}
/// The same for a whole T of 16 bytes, in fewer instructions.
template <class T>
KERNEL_CODE void start_load(T* to, const std::byte* from) {
  static_assert(sizeof(T) == 16);
  const auto shared = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(from) : "memory");
}

KERNEL_CODE void end_group_of_loads() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Until all but the thread's latest `kGroups` groups have landed.
template <unsigned kGroups>
KERNEL_CODE void await_loads() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroups) : "memory");
}

inline constexpr auto kRelaxed = cuda::memory_order_relaxed;
inline constexpr auto kAcquire = cuda::memory_order_acquire;
inline constexpr auto kRelease = cuda::memory_order_release;
inline constexpr auto kAcquireRelease = cuda::memory_order_acq_rel;

/// Ordered with other GPUs and with the host. It is only loaded and stored, since PCIe has no
/// atomic updates.
template <class T>
class SystemWord {
 public:
  KERNEL_CODE explicit SystemWord(T* address) : address_(reach(address)) {}

  KERNEL_CODE T load(cuda::memory_order order) const { return atomic().load(order); }
  KERNEL_CODE void store(T value, cuda::memory_order order) const { atomic().store(value, order); }

 private:
  KERNEL_CODE auto atomic() const {
    return cuda::atomic_ref<T, cuda::thread_scope_system>(*address_);
  }

  T* address_;
};

/// libcu++ would store two bytes by a compare-and-swap of four.
template <>
class SystemWord<std::uint16_t> {
 public:
  KERNEL_CODE explicit SystemWord(std::uint16_t* address) : address_(address) {}

  /// Only ever relaxed.
  KERNEL_CODE std::uint16_t load(cuda::memory_order /*order*/) const {
    std::uint16_t value;
    asm volatile("ld.relaxed.sys.b16 %0, [%1];" : "=h"(value) : "l"(address_) : "memory");
    return value;
  }
  KERNEL_CODE void store(std::uint16_t value, cuda::memory_order /*order*/) const {
    asm volatile("st.release.sys.b16 [%0], %1;" ::"l"(address_), "h"(value) : "memory");
  }

 private:
  std::uint16_t* address_;
};

/// Ordered within this GPU.
template <class T>
class DeviceWord : public cuda::atomic_ref<T, cuda::thread_scope_device> {
 public:
  KERNEL_CODE explicit DeviceWord(T* address)
      : cuda::atomic_ref<T, cuda::thread_scope_device>(*reach(address)) {}

  KERNEL_CODE bool compare_exchange(T& expected, T desired, cuda::memory_order order) const {
    return this->compare_exchange_strong(expected, desired, order, kRelaxed);
  }
};

KERNEL_CODE void system_fence() { __threadfence_system(); }

/// How often a wait polls its flag for each reading of the clock.
inline constexpr unsigned kPollsBetweenClocks = 256;

KERNEL_CODE void pause_after(unsigned /*polls*/) {}

/// Each such poll crosses PCIe, which a long wait should leave to others.
KERNEL_CODE void pause_for_host(unsigned polls) {
  if (polls > 64) __nanosleep(2000);
}

KERNEL_CODE std::uint64_t clock_ns() {
  std::uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Rounded down.
KERNEL_CODE unsigned log2_of(unsigned value) { return 31 - __clz(value); }

KERNEL_CODE float half_to_float(std::uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
KERNEL_CODE std::uint16_t float_to_bfloat(float value) {
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}
KERNEL_CODE std::uint16_t float_to_half(float value) {
  return __half_as_ushort(__float2half_rn(value));
}

}  // namespace collectives::kernels
