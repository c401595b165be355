// Copies, adds, sums, multiplies and divides rows. The grid's threads share out the packs of all
// rows, so that a few long rows fill the device as well as many short ones do.
#pragma once

#include "device/rows.hpp"
#include "kernels/formats.hpp"

namespace collectives::kernels {

/// The same part of every row: one pack, or what is left of one at the row's end.
struct Columns {
  std::size_t offset;
  unsigned bytes;
};

KERNEL_CODE Pack load_source(const device::RowsLaunch& launch, std::size_t row, Columns columns) {
  const std::byte* start = row < launch.first_rows
                               ? launch.first + row * launch.in_stride
                               : launch.second + (row - launch.first_rows) * launch.in_stride;
  return load(start + columns.offset, columns.bytes);
}

/// As on the host: from +0, in the order of the terms, and with each product rounded.
template <class Format>
KERNEL_CODE Pack weighted_sum(const device::RowsLaunch& launch, device::SumRow row,
                              Columns columns) {
  constexpr unsigned kElements = kPackBytes / Format::kBytes;
  float sums[kElements] = {};
  for (std::uint32_t index = row.begin; index < row.end; ++index) {
    const device::SumTerm term = *reach(launch.terms + index);
    const Pack pack = load_source(launch, term.source, columns);
    UNROLLED
    for (unsigned i = 0; i < kElements; ++i) sums[i] += term.weight * element_of<Format>(&pack, i);
  }
  Pack result{};
  UNROLLED
  for (unsigned i = 0; i < kElements; ++i) set_element<Format>(&result, i, sums[i]);
  return result;
}

KERNEL_CODE Pack sum_of(const device::RowsLaunch& launch, device::SumRow row, Columns columns) {
  if (row.end - row.begin == 1) {
    const device::SumTerm term = *reach(launch.terms + row.begin);
    if (term.weight == 1) return load_source(launch, term.source, columns);
  }
  return launch.type == DataType::bf16 ? weighted_sum<Bf16>(launch, row, columns)
                                       : weighted_sum<F32>(launch, row, columns);
}

template <class Format>
KERNEL_CODE Pack add_packs(Pack one, Pack other) {
  Pack result{};
  UNROLLED
  for (unsigned i = 0; i < kPackBytes / Format::kBytes; ++i) {
    set_element<Format>(&result, i, element_of<Format>(&one, i) + element_of<Format>(&other, i));
  }
  return result;
}

template <class Format>
KERNEL_CODE Pack multiply_pack(Pack pack, Pack operand) {
  const auto factor = element_of<Format>(&operand, 0);
  Pack result{};
  UNROLLED
  for (unsigned i = 0; i < kPackBytes / Format::kBytes; ++i) {
    set_element<Format>(&result, i, element_of<Format>(&pack, i) * factor);
  }
  return result;
}

/// Formats know no sign, so it divides magnitudes.
template <class Format>
KERNEL_CODE Pack divide_pack(Pack pack, std::uint32_t divisor, bool is_signed) {
  Pack result{};
  if constexpr (std::is_integral_v<typename Format::Lane>) {
    UNROLLED
    for (unsigned i = 0; i < kPackBytes / Format::kBytes; ++i) {
      const auto value = element_of<Format>(&pack, i);
      const bool is_negative = is_signed && value >> (8 * Format::kBytes - 1) != 0;
      const auto quotient = (is_negative ? Format::encode(0 - value) : value) / divisor;
      set_element<Format>(&result, i, is_negative ? 0 - quotient : quotient);
    }
  }
  return result;
}

KERNEL_CODE Pack apply_operand(const device::RowsLaunch& launch, Pack pack, Pack operand) {
  const DataType type = launch.type;
  const bool is_signed = type == DataType::i64 || type == DataType::i32 || type == DataType::i16 ||
                         type == DataType::i8;
  return with_format(type, [&]<class Format>(Format) {
    return launch.work == device::RowWork::multiply
               ? multiply_pack<Format>(pack, operand)
               : divide_pack<Format>(pack, operand.words[0], is_signed);
  });
}

KERNEL_CODE Pack operand_of(const device::RowsLaunch& launch) {
  if (launch.operand_at != nullptr)
    return load(launch.operand_at, static_cast<unsigned>(size_of(launch.type)));
  return {{static_cast<std::uint32_t>(launch.operand),
           static_cast<std::uint32_t>(launch.operand >> 32)}};
}

KERNEL_CODE void make_pack(const device::RowsLaunch& launch, std::size_t index, Columns columns,
                           Pack operand) {
  if (launch.work == device::RowWork::sum) {
    const device::SumRow row = *reach(launch.rows + index);
    return store(launch.out + row.target * launch.out_stride + columns.offset,
                 sum_of(launch, row, columns), columns.bytes);
  }
  std::byte* out = launch.out + index * launch.out_stride + columns.offset;
  Pack pack = load(launch.first + index * launch.in_stride + columns.offset, columns.bytes);
  if (launch.work == device::RowWork::add) {
    const Pack total = load(out, columns.bytes);
    pack = launch.type == DataType::f64 ? add_packs<F64>(total, pack) : add_packs<F32>(total, pack);
  } else if (launch.work != device::RowWork::copy) {
    pack = apply_operand(launch, pack, operand);
  }
  store(out, pack, columns.bytes);
}

KERNEL_CODE void run(const device::RowsLaunch& launch) {
  const std::size_t packs = launch.packs_in_row();
  const unsigned thread = block_index() * thread_count() + thread_index();
  const unsigned threads = block_count() * thread_count();
  const Pack operand = operand_of(launch);

  // Carrying from the pack to the row keeps division out of the loop.
  const std::size_t row_step = threads / packs;
  const std::size_t pack_step = threads % packs;
  std::size_t pack = thread % packs;
  for (std::size_t row = thread / packs; row < launch.count; row += row_step) {
    const std::size_t offset = pack * kPackBytes;
    make_pack(launch, row,
              {offset,
               static_cast<unsigned>(smaller<std::size_t>(launch.row_bytes - offset, kPackBytes))},
              operand);
    pack += pack_step;
    if (pack >= packs) {
      pack -= packs;
      ++row;
    }
  }
}

}  // namespace collectives::kernels
