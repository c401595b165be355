// Small messages, with the flag in the same store as the data: NCCL's LL protocol. The receiver
// clears each line that it has read, so no stale flag is ever taken for a new one.
#pragma once

#include "device/program.hpp"
#include "kernels/packs.hpp"

namespace collectives::kernels {

inline constexpr unsigned kLineDataBytes = 4;

/// How many lines a thread handles at once, so that their latencies do not add up.
inline constexpr unsigned kLinesTogether = 4;

KERNEL_CODE std::uint32_t load_word(const std::byte* from, unsigned bytes) {
  if (bytes < kLineDataBytes || misalignment(from, kLineDataBytes) != 0)
    return load_ragged(from, smaller(bytes, kLineDataBytes)).words[0];
  return object_at<std::uint32_t>(from);
}

/// Calls `visit` with the position and the line of each that a thread handles along with `first`.
template <class Visit>
KERNEL_CODE void for_lines_with(unsigned first, Team team, unsigned bytes, Visit visit) {
  UNROLLED
  for (unsigned i = 0; i < kLinesTogether; ++i) {
    if (const unsigned line = first + i * team.size; line * kLineDataBytes < bytes) visit(i, line);
  }
}

KERNEL_CODE void write_lines(Team team, device::Line* lines, const std::byte* from,
                             unsigned bytes) {
  NOT_UNROLLED
  for (unsigned first = team.index; first * kLineDataBytes < bytes;
       first += kLinesTogether * team.size) {
    std::uint32_t data[kLinesTogether] = {};
    for_lines_with(first, team, bytes, [&](unsigned i, unsigned line) {
      data[i] = load_word(from + line * kLineDataBytes, bytes - line * kLineDataBytes);
    });
    for_lines_with(first, team, bytes, [&](unsigned i, unsigned line) {
      SystemWord(lines + line).store(std::uint64_t{1} << 32 | data[i], kRelaxed);
    });
  }
}

/// `to` has room for whole lines. `await` takes a condition, and returns whether that came to hold.
template <class Await>
KERNEL_CODE bool read_lines(Team team, std::byte* to, device::Line* lines, unsigned bytes,
                            Await await) {
  NOT_UNROLLED
  for (unsigned first = team.index; first * kLineDataBytes < bytes;
       first += kLinesTogether * team.size) {
    device::Line found[kLinesTogether] = {};
    const auto have_come = [&] {
      for_lines_with(first, team, bytes, [&](unsigned i, unsigned line) {
        found[i] = SystemWord(lines + line).load(kRelaxed);
      });
      bool all = true;
      for_lines_with(first, team, bytes, [&](unsigned i, unsigned) { all &= found[i] != 0; });
      return all;
    };
    if (!await(have_come)) return false;
    for_lines_with(first, team, bytes, [&](unsigned i, unsigned line) {
      SystemWord(lines + line).store(0, kRelaxed);
      object_at<std::uint32_t>(to + line * kLineDataBytes) = static_cast<std::uint32_t>(found[i]);
    });
  }
  return true;
}

}  // namespace collectives::kernels
