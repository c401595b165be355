// Memory in packs of 128 bits, at any alignment, and how threads share those out.
#pragma once

#include <cstring>

#include "device/arithmetic.hpp"
#include "platform.hpp"

namespace collectives::kernels {

/// In 32 bits, as are all offsets within a chunk: wider ones take a GPU two instructions.
inline constexpr unsigned kPackBytes = device::kPackBytes;

struct alignas(kPackBytes) Pack {
  std::uint32_t words[4];
};

/// The threads that share a piece of work.
struct Team {
  unsigned index;
  unsigned size;
};

/// A team shares out a span in tiles, in which each thread of a warp has `kRuns` runs of `kRun`
/// units. Neighbouring threads have neighbouring runs, and a thread's own lie at fixed distances.
template <unsigned kRuns, unsigned kRun>
struct Tiling {
  static constexpr unsigned kBetweenRuns = kWarpThreads * kRun;

  /// From the start of a thread's first run to the end of its last.
  static constexpr unsigned kReach = (kRuns - 1) * kBetweenRuns + kRun;

  KERNEL_CODE static unsigned first_of(Team team) {
    return team.index / kWarpThreads * kRuns * kBetweenRuns + team.index % kWarpThreads * kRun;
  }
  KERNEL_CODE static unsigned stride_of(Team team) { return team.size * kRuns * kRun; }
};

KERNEL_CODE Team whole_block() { return {thread_index(), thread_count()}; }

template <class To, class From>
KERNEL_CODE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

template <class T>
KERNEL_CODE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
KERNEL_CODE T larger(T a, T b) {
  return a < b ? b : a;
}

KERNEL_CODE unsigned misalignment(const std::byte* address, unsigned unit = kPackBytes) {
  return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address)) % unit;
}

/// The word that starts `bits` into `low`, which `high` follows.
KERNEL_CODE std::uint32_t word_across(std::uint32_t low, std::uint32_t high, unsigned bits) {
  return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) >> bits % 32);
}

template <class T>
KERNEL_CODE const T& object_at(const std::byte* address) {
  return *reach(reinterpret_cast<const T*>(address));
}
template <class T>
KERNEL_CODE T& object_at(std::byte* address) {
  return *reach(reinterpret_cast<T*>(address));
}

/// By words where it can, and else by bytes. The rest of the pack is zero.
RARE_KERNEL_CODE Pack load_ragged(const std::byte* from, unsigned bytes) {
  if (bytes >= kPackBytes && misalignment(from, 4) == 2) {
    const std::uint32_t words[] = {
        std::uint32_t{object_at<std::uint16_t>(from)} << 16, object_at<std::uint32_t>(from + 2),
        object_at<std::uint32_t>(from + 6), object_at<std::uint32_t>(from + 10),
        object_at<std::uint16_t>(from + 14)};
    return {{word_across(words[0], words[1], 16), word_across(words[1], words[2], 16),
             word_across(words[2], words[3], 16), word_across(words[3], words[4], 16)}};
  }
  Pack pack{};
  const bool by_words = misalignment(from, 4) == 0;
  UNROLLED
  for (unsigned word = 0; word < 4; ++word) {
    if (by_words && 4 * word + 4 <= bytes) {
      pack.words[word] = object_at<std::uint32_t>(from + 4 * word);
      continue;
    }
    UNROLLED
    for (unsigned byte = 0; byte < 4; ++byte) {
      if (4 * word + byte >= bytes) continue;
      pack.words[word] |= static_cast<std::uint32_t>(*reach(from + 4 * word + byte)) << 8 * byte;
    }
  }
  return pack;
}

RARE_KERNEL_CODE void store_ragged(std::byte* to, Pack pack, unsigned bytes) {
  if (bytes >= kPackBytes && misalignment(to, 4) == 2) {
    object_at<std::uint16_t>(to) = static_cast<std::uint16_t>(pack.words[0]);
    UNROLLED
    for (unsigned word = 0; word < 3; ++word)
      object_at<std::uint32_t>(to + 2 + 4 * word) =
          word_across(pack.words[word], pack.words[word + 1], 16);
    object_at<std::uint16_t>(to + 14) = static_cast<std::uint16_t>(pack.words[3] >> 16);
    return;
  }
  const bool by_words = misalignment(to, 4) == 0;
  UNROLLED
  for (unsigned word = 0; word < 4; ++word) {
    if (by_words && 4 * word + 4 <= bytes) {
      object_at<std::uint32_t>(to + 4 * word) = pack.words[word];
      continue;
    }
    UNROLLED
    for (unsigned byte = 0; byte < 4; ++byte) {
      if (4 * word + byte >= bytes) continue;
      *reach(to + 4 * word + byte) = static_cast<std::byte>(pack.words[word] >> 8 * byte & 0xff);
    }
  }
}

KERNEL_CODE Pack load(const std::byte* from, unsigned bytes) {
  if (bytes < kPackBytes || misalignment(from) != 0) return load_ragged(from, bytes);
  return object_at<Pack>(from);
}

KERNEL_CODE void store(std::byte* to, const Pack& pack, unsigned bytes) {
  if (bytes < kPackBytes || misalignment(to) != 0) return store_ragged(to, pack, bytes);
  object_at<Pack>(to) = pack;
}

}  // namespace collectives::kernels
