// Keeps a thread's loads for a reduction in flight while it combines earlier ones. They land in
// shared memory, since registers would not hold enough to cover the latency.
#pragma once

#include "kernels/packs.hpp"

namespace collectives::kernels {

struct Sources {
  const std::byte* const* starts;
  unsigned count;

  KERNEL_CODE const std::byte* operator[](unsigned index) const { return starts[index]; }
};

/// For each thread.
inline constexpr unsigned kPacksAhead = 8;

/// In shared memory. A thread uses only its own column, so no barrier is needed.
struct Landing {
  Pack packs[kPacksAhead][kMostThreads];
};

/// What lies beyond `bytes` in the pack is undefined.
RARE_KERNEL_CODE void start_misaligned_load(Pack* to, const std::byte* from, unsigned bytes) {
  if (misalignment(from, 4) != 0) {
    *to = load_ragged(from, bytes);
    return;
  }
  UNROLLED
  for (unsigned word = 0; word < 4; ++word) {
    if (4 * word < bytes)
      start_load(&to->words[word], from + 4 * word, smaller(bytes - 4 * word, 4U));
  }
}

/// For each of its tiles, a thread reads `kRuns` runs of `kRunPacks` packs from every source.
template <unsigned kRuns, unsigned kRunPacks>
class ReadAhead {
 public:
  static constexpr unsigned kPacks = kRuns * kRunPacks;

  /// Each source has `bytes`.
  KERNEL_CODE ReadAhead(Team team, Sources sources, unsigned bytes, Landing& landing)
      : sources_(sources),
        bytes_(bytes),
        stride_(Tiles::stride_of(team)),
        at_(Tiles::first_of(team)),
        column_(&landing.packs[0][thread_index()]) {
    NOT_UNROLLED
    for (unsigned step = 0; step < kDepth; ++step) start_next();
  }

  /// Those of the next source, or of the first in the next tile.
  KERNEL_CODE void take(Pack (&packs)[kPacks]) {
    await_loads<kDepth - 1>();
    UNROLLED
    for (unsigned pack = 0; pack < kPacks; ++pack) packs[pack] = *place_of(pack);
    start_next();
  }

 private:
  using Tiles = Tiling<kRuns, kRunPacks * kPackBytes>;
  static constexpr unsigned kDepth = kPacksAhead / kPacks;
  static_assert(kDepth * kPacks == kPacksAhead);

  [[nodiscard]] KERNEL_CODE Pack* place_of(unsigned pack) const {
    return column_ + (row_ + pack) * kMostThreads;
  }

  template <class Load>
  KERNEL_CODE void for_each_pack(Load load) const {
    UNROLLED
    for (unsigned pack = 0; pack < kPacks; ++pack)
      load(place_of(pack), pack / kRunPacks * Tiles::kBetweenRuns + pack % kRunPacks * kPackBytes);
  }

  KERNEL_CODE void start_next() {
    const std::byte* const from = sources_[source_] + at_;
    if (at_ + Tiles::kReach <= bytes_ && misalignment(from) == 0) {
      for_each_pack([&](Pack* to, unsigned at) { start_load(to, from + at); });
    } else if (at_ < bytes_) {
      const unsigned left = bytes_ - at_;
      for_each_pack([&](Pack* to, unsigned at) {
        if (at >= left) return;
        const unsigned bytes = smaller(left - at, kPackBytes);
        misalignment(from) == 0 ? start_load(to, from + at, bytes)
                                : start_misaligned_load(to, from + at, bytes);
      });
    }
    end_group_of_loads();
    row_ = (row_ + kPacks) % kPacksAhead;
    if (++source_ != sources_.count) return;
    source_ = 0;
    at_ += stride_;
  }

  const Sources sources_;
  const unsigned bytes_;
  const unsigned stride_;

  // Of the next loads to start.
  unsigned at_;
  unsigned source_ = 0;
  unsigned row_ = 0;

  Pack* const column_;
};

}  // namespace collectives::kernels
