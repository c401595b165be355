#include "experts/rounds.hpp"

#include <algorithm>
#include <bit>

namespace collectives::experts {
namespace {

/// Shared memory copies about this much in the time that planning takes for one peer.
constexpr std::size_t kMostPaddedBytes = 32 << 10;

/// A longer block in a check is padded too far, or brings back too many rows that its sender could
/// have summed, to be worth the collective that it saves.
constexpr std::size_t kMostBytesInCheck = 40 << 10;

/// The pass that a direct dispatch saves is worth more than staying in cache, up to so many rounds.
constexpr std::size_t kMostRoundsMadeDirect = 2;

/// What the busiest rank sends or receives in a round: little enough to stay in cache, unless that
/// would make the messages short.
std::size_t round_bytes(std::size_t peers) { return std::max<std::size_t>(peers, 8) * (64 << 10); }

/// To its four leading bits, so that few plans serve all batches.
std::size_t round_up_coarsely(std::size_t rows) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(rows) / 8, 1);
  return (rows + step - 1) / step * step;
}

/// Whether the tokens that each rank gets, in the order of their senders, are its experts' rows.
bool arrive_grouped(const detail::ExpertRouting& routing) {
  if (routing.has_experts_together) return false;
  for (int rank = 0; rank < routing.kept.ranks(); ++rank) {
    // They differ if a token chose an expert twice.
    if (!std::ranges::equal(routing.kept[rank], routing.report.traffic[rank])) return false;
  }
  return true;
}

/// `rows` says how many go from one rank to another.
template <typename Rows>
std::optional<Room> room_for(const detail::ExpertRouting& routing, int own, std::size_t row_bytes,
                             Rows rows) {
  if (!routing.is_small || row_bytes == 0) return {};
  const int size = routing.kept.ranks();
  std::size_t longest_block = 0;
  for (int from = 0; from < size; ++from) {
    for (int to = 0; to < size; ++to) {
      if (to != from) longest_block = std::max(longest_block, rows(from, to));
    }
  }
  if (longest_block > kMostBytesInCheck / row_bytes) return {};

  Room room{.is_padded = routing.is_in_shared_memory};
  room.leaving.assign(size, round_up_coarsely(longest_block) * row_bytes);
  room.arriving = room.leaving;
  for (int rank = 0; rank < size && !room.is_padded; ++rank) {
    room.leaving[rank] = rows(own, rank) * row_bytes;
    room.arriving[rank] = rows(rank, own) * row_bytes;
  }
  return room;
}

}  // namespace

Rounds rounds_for_combine(const detail::ExpertRouting& routing, std::size_t row_bytes) {
  const auto& traffic = routing.report.traffic;
  std::size_t busiest = 0;
  std::size_t longest_block = 0;
  for (std::size_t rank = 0; rank < traffic.size(); ++rank) {
    std::size_t sent = 0;
    std::size_t received = 0;
    for (std::size_t peer = 0; peer < traffic.size(); ++peer) {
      if (peer == rank) continue;
      sent += traffic[rank][peer];
      received += traffic[peer][rank];
      longest_block = std::max(longest_block, traffic[rank][peer]);
    }
    busiest = std::max({busiest, sent, received});
  }
  if (routing.is_in_shared_memory && longest_block * row_bytes <= kMostPaddedBytes) {
    return {.padded_rows = round_up_coarsely(longest_block)};
  }
  return {.count = 1 + std::min(busiest, busiest * row_bytes / round_bytes(traffic.size() - 1))};
}

Rounds rounds_for_dispatch(const detail::ExpertRouting& routing, std::size_t row_bytes) {
  const Rounds rounds = rounds_for_combine(routing, row_bytes);
  // A direct dispatch copies the rank's own rows twice, which is half of them with two ranks.
  const bool is_direct = routing.kept.ranks() > 2 && rounds.padded_rows == 0 &&
                         rounds.count <= kMostRoundsMadeDirect && arrive_grouped(routing);
  return is_direct ? Rounds{.is_direct = true} : rounds;
}

std::optional<Room> room_for_dispatch(const detail::ExpertRouting& routing, int own,
                                      std::size_t row_bytes) {
  return room_for(routing, own, row_bytes,
                  [&](int from, int to) { return routing.report.traffic[from][to]; });
}

std::optional<Room> room_for_combine(const detail::ExpertRouting& routing, int own,
                                     std::size_t row_bytes) {
  return room_for(routing, own, row_bytes,
                  [&](int from, int to) { return routing.kept[to][from]; });
}

}  // namespace collectives::experts
