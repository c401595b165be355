// The arguments of the kernel that works on rows of one device's own memory. It waits for no one.
#pragma once

#include "device/arithmetic.hpp"

namespace collectives::device {

// As RowSums has them.
struct SumRow {
  std::uint32_t target;
  std::uint32_t begin;
  std::uint32_t end;
};
struct SumTerm {
  std::uint32_t source;
  float weight;
};

enum class RowWork {
  copy,      ///< Each row of `first` to that of `out`.
  add,       ///< Each row of `first` to that of `out`, in f32 or f64.
  sum,       ///< As `rows` and `terms` say.
  multiply,  ///< Each row of `first`, times the operand, to that of `out`.
  divide,    ///< The same over the operand, which is positive and has 32 bits. For integers.
};

/// All pointers are to device memory. There is at least one row, of at least one byte.
struct RowsLaunch {
  RowWork work = RowWork::copy;
  DataType type = DataType::u8;
  std::size_t count = 0;  ///< Of the rows that are written.
  std::size_t row_bytes = 0;
  std::byte* out = nullptr;
  std::size_t out_stride = 0;  ///< In bytes, as is the next.
  std::size_t in_stride = 0;
  const std::byte* first = nullptr;

  // For sums.
  std::size_t first_rows = 0;
  const std::byte* second = nullptr;
  const SumRow* rows = nullptr;
  const SumTerm* terms = nullptr;

  // For products and quotients: the bits of one element, or else where they are.
  std::uint64_t operand = 0;
  const std::byte* operand_at = nullptr;

  /// The last may be short.
  [[nodiscard]] constexpr std::size_t packs_in_row() const {
    return (row_bytes + kPackBytes - 1) / kPackBytes;
  }
};

}  // namespace collectives::device
