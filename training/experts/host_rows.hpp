// Sums of rows: listing them, and making them in host memory.
#pragma once

#include <collectives/experts.hpp>

namespace collectives::experts {

/// The two lists of a RowSums.
struct RowList {
  void start(std::size_t target) {
    const auto at = static_cast<std::uint32_t>(terms.size());
    rows.push_back({static_cast<std::uint32_t>(target), at, at});
  }

  /// To the row that was started last.
  void add(std::size_t source, float weight = 1) {
    terms.push_back({static_cast<std::uint32_t>(source), weight});
    ++rows.back().end;
  }

  void clear() {
    rows.clear();
    terms.clear();
  }

  std::vector<RowSums::Row> rows;
  std::vector<RowSums::Term> terms;
};

/// The bits do not depend on the instruction set.
void sum_on_host(const RowSums& sums);

/// A term of a sum, or of an inner sum: one that is rounded to the rows' type, and is then a term.
struct NestedTerm {
  enum Place : std::uint8_t { outer, inner, last_inner };

  const std::byte* row;
  float weight;
  Place place;
};

/// Makes one row in one pass, with the bits that sum_on_host() would give in two. It may
/// change the `terms`.
void sum_nested(std::span<NestedTerm> terms, DataType type, std::span<std::byte> out);

}  // namespace collectives::experts
