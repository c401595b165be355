// A call and its program, in shared memory. Each acquire empties the processor's cache, so every
// step through the originals would be a trip to the L2 cache.
#pragma once

#include "kernels/grid.hpp"

namespace collectives::kernels {

/// With a few wide loads that are under way together, instead of one for each field in its turn.
template <class T>
KERNEL_CODE T read_whole(const T* from) {
  struct {
    Pack packs[sizeof(T) / kPackBytes];
  } whole;
  UNROLLED
  for (unsigned at = 0; at < sizeof(T) / kPackBytes; ++at)
    whole.packs[at] = reinterpret_cast<const Pack*>(from)[at];
  return bits_as<T>(whole);
}

template <class T>
KERNEL_CODE const T* in_cache(const device::CollectiveLaunch& launch, const device::Cached& what) {
  return reach(reinterpret_cast<const T*>(launch.cache + what.offset));
}

/// It lies in shared memory, and so has no constructor.
class NearCall {
 public:
  /// For all threads, which must meet before they use the copies. Returns false in some thread if
  /// the call needs bytes that are not on the device yet.
  [[nodiscard]] KERNEL_CODE bool bring(const device::CollectiveLaunch& launch,
                                       const device::Call& call) {
    const Grid grid(launch);
    const unsigned packs = (fits(call) ? call.program.bytes : kHeadBytes) / kPackBytes;
    if (thread_index() >= packs && thread_index() >= kCallPacks) return true;
    NOT_UNROLLED
    for (unsigned at = thread_index(); at < kCallPacks; at += thread_count())
      call_[at] = reinterpret_cast<const Pack*>(&call)[at];
    if (!grid.has(call.program)) return false;
    NOT_UNROLLED
    for (unsigned at = thread_index(); at < packs; at += thread_count())
      program_[at] = in_cache<Pack>(launch, call.program)[at];
    return thread_index() != 0 ||
           (call.extents.id | call.mappings[0].id | call.mappings[1].id) == 0 ||
           (grid.has(call.extents) && grid.has(call.mappings[0]) && grid.has(call.mappings[1]));
  }

  [[nodiscard]] KERNEL_CODE const device::Call& call() const {
    return *reinterpret_cast<const device::Call*>(call_);
  }
  [[nodiscard]] KERNEL_CODE const device::Program& head() const {
    return *reinterpret_cast<const device::Program*>(program_);
  }

  /// A long one stays where it is.
  [[nodiscard]] KERNEL_CODE const std::byte* program(const device::CollectiveLaunch& launch) const {
    return fits(call()) ? reinterpret_cast<const std::byte*>(program_)
                        : in_cache<std::byte>(launch, call().program);
  }

 private:
  static constexpr unsigned kHeadBytes = sizeof(device::Program);
  static constexpr unsigned kCallPacks = sizeof(device::Call) / kPackBytes;

  KERNEL_CODE static bool fits(const device::Call& call) {
    return call.program.bytes <= kMostNearProgramBytes;
  }

  Pack call_[kCallPacks];
  Pack program_[kMostNearProgramBytes / kPackBytes];
};

}  // namespace collectives::kernels
