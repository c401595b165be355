// Chooses how host rows cross between ranks. Every rank comes to the same choice.
#pragma once

#include "experts/routing.hpp"

namespace collectives::experts {

/// Each round is one collective, for a slice of every rank's tokens.
struct Rounds {
  std::size_t count = 1;

  /// If not 0, every block is padded to this many rows, for an all_to_all. Its plan is kept, while
  /// an all_to_all_v plans again for each batch.
  std::size_t padded_rows = 0;

  /// The rows of a dispatch are received straight into its output, with the rank's own among them.
  bool is_direct = false;
};

Rounds rounds_for_combine(const detail::ExpertRouting& routing, std::size_t row_bytes);

/// The same, unless the dispatch can be direct.
Rounds rounds_for_dispatch(const detail::ExpertRouting& routing, std::size_t row_bytes);

/// The bytes of rows that the check of a call can carry, by the other rank.
struct Room {
  std::vector<std::size_t> leaving{};
  std::vector<std::size_t> arriving{};
  bool is_padded = false;  ///< All are equal, on all ranks, for an all_to_all.
};

/// For a row of each token. Empty if the rows are better sent in rounds.
std::optional<Room> room_for_dispatch(const detail::ExpertRouting& routing, int own,
                                      std::size_t row_bytes);

/// The same, for a row of each choice.
std::optional<Room> room_for_combine(const detail::ExpertRouting& routing, int own,
                                     std::size_t row_bytes);

}  // namespace collectives::experts
