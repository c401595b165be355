// Copies in whole, aligned packs, however its two ends lie. Either may be another GPU or the host,
// where each narrower access would be a packet of its own.
#pragma once

#include "kernels/packs.hpp"

namespace collectives::kernels {

/// The pack that starts `skew` bytes into `low`, which `high` follows.
KERNEL_CODE Pack pack_across(const Pack& low, const Pack& high, unsigned skew) {
  // Only constant indices leave the words in registers.
  std::uint32_t words[] = {low.words[0],  low.words[1],  low.words[2],  low.words[3],
                           high.words[0], high.words[1], high.words[2], high.words[3]};
  UNROLLED
  for (unsigned at = 0; at < 6; ++at) words[at] = (skew & 8) != 0 ? words[at + 2] : words[at];
  UNROLLED
  for (unsigned at = 0; at < 5; ++at) words[at] = (skew & 4) != 0 ? words[at + 1] : words[at];
  Pack pack;
  UNROLLED
  for (unsigned at = 0; at < 4; ++at)
    pack.words[at] = word_across(words[at], words[at + 1], 8 * skew);
  return pack;
}

/// `to` and `from` are aligned, and `bytes` are whole packs. With `kIsSkewed`, the bytes start
/// `skew` after `from`, and one more pack is read.
template <unsigned kLoads, bool kIsSkewed>
KERNEL_CODE void copy_packs(Team team, std::byte* to, const std::byte* from, unsigned bytes,
                            unsigned skew) {
  constexpr unsigned kRuns = kIsSkewed ? kLoads / 2 : kLoads;
  using Tiles = Tiling<kRuns, kPackBytes>;
  NOT_UNROLLED
  for (unsigned at = Tiles::first_of(team); at < bytes; at += Tiles::stride_of(team)) {
    const unsigned left = bytes - at;
    Pack lows[kRuns] = {};
    Pack highs[kRuns] = {};
    UNROLLED
    for (unsigned run = 0; run < kRuns; ++run) {
      const unsigned offset = run * Tiles::kBetweenRuns;
      if (offset < left) lows[run] = object_at<Pack>(from + at + offset);
      if (kIsSkewed && offset < left) highs[run] = object_at<Pack>(from + at + offset + kPackBytes);
    }
    UNROLLED
    for (unsigned run = 0; run < kRuns; ++run) {
      const unsigned offset = run * Tiles::kBetweenRuns;
      if (offset < left)
        object_at<Pack>(to + at + offset) =
            kIsSkewed ? pack_across(lows[run], highs[run], skew) : lows[run];
    }
  }
}

KERNEL_CODE void copy_bytes(Team team, std::byte* to, const std::byte* from, unsigned bytes) {
  NOT_UNROLLED
  for (unsigned at = team.index; at < bytes; at += team.size) *reach(to + at) = *reach(from + at);
}

template <unsigned kLoads = device::kLoadsInFlight>
KERNEL_CODE void copy_span(Team team, std::byte* to, const std::byte* from, unsigned bytes) {
  // Nothing outside the span is read, so skewed packs keep away from its ends.
  unsigned head = (0U - misalignment(to)) % kPackBytes;
  const unsigned skew = misalignment(from + head);
  if (head < skew) head += kPackBytes;
  const unsigned kept = head + (0U - skew) % kPackBytes;
  if (bytes < kept + kPackBytes) return copy_bytes(team, to, from, bytes);

  const unsigned body = (bytes - kept) / kPackBytes * kPackBytes;
  if (skew == 0) {
    copy_packs<kLoads, false>(team, to + head, from + head, body, 0);
  } else {
    copy_packs<kLoads, true>(team, to + head, from + head - skew, body, skew);
  }
  // From the team's other end, which has the least of the body.
  team.index = team.size - 1 - team.index;
  copy_bytes(team, to, from, head);
  copy_bytes(team, to + head + body, from + head + body, bytes - head - body);
}

}  // namespace collectives::kernels
