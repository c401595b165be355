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

}  // namespace collectives::experts
