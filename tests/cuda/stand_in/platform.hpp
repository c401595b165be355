// What the kernels need of a GPU, on the host: cuda/module/gpu/platform.hpp for the stand-in.
#pragma once

#include <algorithm>
#include <atomic>
#include <barrier>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <thread>

#define KERNEL_CODE inline
#define RARE_KERNEL_CODE inline
#define UNROLLED
#define NOT_UNROLLED

namespace collectives::kernels {

inline constexpr unsigned kWarpThreads = 1;
inline constexpr unsigned kMostThreads = 8;

/// So that the tests have programs on both sides of it.
inline constexpr unsigned kMostNearProgramBytes = 1024;

/// The threads of one block.
class Crew {
 public:
  explicit Crew(unsigned size) : barrier_(size, Tally{this}) {}

  bool all(bool holds) {
    if (!holds) objected_.store(true, std::memory_order_relaxed);
    barrier_.arrive_and_wait();
    return agreed_;
  }

 private:
  struct Tally {
    Crew* crew;
    void operator()() const noexcept { crew->agreed_ = !crew->objected_.exchange(false); }
  };

  std::barrier<Tally> barrier_;
  std::atomic<bool> objected_{false};  // The barrier orders it.
  bool agreed_ = true;
};

struct PlaceInGrid {
  unsigned thread = 0;
  unsigned threads = 1;
  unsigned block = 0;
  unsigned blocks = 1;
  Crew* crew = nullptr;
  void* shared = nullptr;  ///< The block's shared memory.
};

inline thread_local PlaceInGrid in_grid;

inline unsigned thread_index() { return in_grid.thread; }
inline unsigned thread_count() { return in_grid.threads; }
inline unsigned block_index() { return in_grid.block; }
inline unsigned block_count() { return in_grid.blocks; }

inline bool all_threads(bool holds) {
  return in_grid.threads == 1 ? holds : in_grid.crew->all(holds);
}

/// A device address has its ordinal, plus one, in these bits. So host code that uses one crashes,
/// as it would with a GPU.
inline constexpr int kTagShift = 52;

// What this process's kernels have done in host memory. They order nothing.
inline std::atomic<std::int64_t> host_payload_bytes{0};
inline std::atomic<std::int64_t> host_flag_reads{0};

template <class T>
T* reach_flags(T* address) {
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(address) % (1ULL << kTagShift));
}

template <class T>
T* reach(T* address) {
  T* const untagged = reach_flags(address);
  if constexpr (!std::is_void_v<T>) {
    if (untagged == address && in_grid.crew != nullptr) {
      host_payload_bytes.fetch_add(sizeof(T), std::memory_order_relaxed);
    }
  }
  return untagged;
}

template <class T>
void start_load(T* to, const std::byte* from, unsigned bytes = sizeof(T)) {
  std::memcpy(to, reach(reinterpret_cast<const T*>(from)), bytes);
}
inline void end_group_of_loads() {}
template <unsigned kGroups>
void await_loads() {}

inline constexpr auto kRelaxed = std::memory_order_relaxed;
inline constexpr auto kAcquire = std::memory_order_acquire;
inline constexpr auto kRelease = std::memory_order_release;
inline constexpr auto kAcquireRelease = std::memory_order_acq_rel;

/// A planted fault, which ThreadSanitizer must catch: the flags between GPUs release nothing.
inline bool flags_lack_release = false;

template <class T>
class SystemWord {
 public:
  explicit SystemWord(T* address)
      : word_(*reach_flags(address)), is_on_host_(reach_flags(address) == address) {}

  [[nodiscard]] T load(std::memory_order order) const {
    if (is_on_host_) host_flag_reads.fetch_add(1, kRelaxed);
    return order == kRelaxed ? word_.load(kRelaxed) : word_.load(kAcquire);
  }
  void store(T value, std::memory_order order) const {
    if (order == kRelaxed || (flags_lack_release && !is_on_host_))
      return word_.store(value, kRelaxed);
    word_.store(value, kRelease);
  }

 private:
  std::atomic_ref<T> word_;
  bool is_on_host_;
};

template <class T>
class DeviceWord : public std::atomic_ref<T> {
 public:
  explicit DeviceWord(T* address) : std::atomic_ref<T>(*reach_flags(address)) {}

  bool compare_exchange(T& expected, T desired, std::memory_order order) const {
    return this->compare_exchange_strong(expected, desired, order, kRelaxed);
  }
};

/// ThreadSanitizer refuses a fence. This is one too, and orders nothing in its eyes.
inline void system_fence() { __sync_fetch_and_add(&in_grid.threads, 0); }

inline constexpr unsigned kPollsBetweenClocks = 4;

/// Yielding would cost a whole time slice wherever the machine has other work.
inline void pause_after(unsigned polls) {
  std::this_thread::sleep_for(std::chrono::microseconds(std::min(polls, 200U)));
}

inline void pause_for_host(unsigned polls) { pause_after(polls); }

inline std::uint64_t clock_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline unsigned log2_of(unsigned value) { return std::bit_width(value) - 1; }

inline float half_to_float(std::uint16_t bits) { return std::bit_cast<_Float16>(bits); }
inline std::uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
inline std::uint16_t float_to_half(float value) {
  return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value));
}

}  // namespace collectives::kernels
