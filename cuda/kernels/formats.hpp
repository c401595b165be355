// How each data type is read into an accumulator, and rounded back out of it.
//
// A format has its size in `kBytes`, the `Lane` type that it accumulates in, and `decode` and
// `encode` between that and its bits. Every NaN is encoded as the canonical one.
#pragma once

#include <type_traits>

#include "kernels/packs.hpp"

namespace collectives::kernels {

template <class Lane>
KERNEL_CODE bool is_nan(Lane value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

/// Signed types too: only min and max can tell the difference.
template <unsigned kSize>
struct Integer {
  static constexpr unsigned kBytes = kSize;
  using Lane = std::conditional_t<kSize == 8, std::uint64_t, std::uint32_t>;

  KERNEL_CODE static Lane decode(Lane bits) { return bits; }
  KERNEL_CODE static Lane encode(Lane value) {
    return value & ~Lane{0} >> 8 * (sizeof(Lane) - kSize);
  }
};

struct F64 {
  static constexpr unsigned kBytes = 8;
  using Lane = double;

  KERNEL_CODE static double decode(std::uint64_t bits) { return bits_as<double>(bits); }
  KERNEL_CODE static std::uint64_t encode(double value) {
    return is_nan(value) ? 0x7ff8000000000000 : bits_as<std::uint64_t>(value);
  }
};

struct F32 {
  static constexpr unsigned kBytes = 4;
  using Lane = float;

  KERNEL_CODE static float decode(std::uint32_t bits) { return bits_as<float>(bits); }
  KERNEL_CODE static std::uint32_t encode(float value) {
    return is_nan(value) ? 0x7fc00000 : bits_as<std::uint32_t>(value);
  }
};

/// Cuts off the lowest bits, rounding to nearest even.
template <int kDropped>
KERNEL_CODE std::uint32_t round_off(std::uint32_t bits) {
  return (bits + (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
}

struct Bf16 {
  static constexpr unsigned kBytes = 2;
  using Lane = float;

  KERNEL_CODE static float decode(std::uint32_t bits) { return bits_as<float>(bits << 16); }
  KERNEL_CODE static std::uint32_t encode(float value) {
    return is_nan(value) ? 0x7fc0 : float_to_bfloat(value);
  }
};

struct F16 {
  static constexpr unsigned kBytes = 2;
  using Lane = float;

  KERNEL_CODE static float decode(std::uint32_t bits) {
    return half_to_float(static_cast<std::uint16_t>(bits));
  }
  KERNEL_CODE static std::uint32_t encode(float value) {
    return is_nan(value) ? 0x7e00 : float_to_half(value);
  }
};

/// Saturates at the magnitude whose bits as an f32 are `kCeiling`.
template <int kFractionBits, int kBias, std::uint32_t kCeiling, std::uint32_t kNan>
KERNEL_CODE std::uint32_t round_to_f8(float value) {
  constexpr int kDropped = 23 - kFractionBits;
  constexpr std::uint32_t kLeastNormal = (128U - kBias) << 23;
  // Floats of this size lie one subnormal of the format apart, so adding it does the rounding.
  constexpr std::uint32_t kAligner = kLeastNormal + (kDropped << 23);

  const auto bits = bits_as<std::uint32_t>(value);
  const std::uint32_t magnitude = smaller(bits & 0x7fffffff, kCeiling);
  const std::uint32_t rounded =
      magnitude < kLeastNormal
          ? bits_as<std::uint32_t>(bits_as<float>(magnitude) + bits_as<float>(kAligner)) - kAligner
          : round_off<kDropped>(magnitude - ((127U - kBias) << 23));
  return is_nan(value) ? kNan : rounded | (bits >> 24 & 0x80);
}

/// The top half of an f16.
struct F8e5m2 {
  static constexpr unsigned kBytes = 1;
  using Lane = float;

  KERNEL_CODE static float decode(std::uint32_t bits) { return F16::decode(bits << 8); }
  KERNEL_CODE static std::uint32_t encode(float value) {
    return round_to_f8<2, 15, 0x47600000 /* 57344 */, 0x7e>(value);
  }
};

/// With a zero put in front of its exponent, it is the f16 of 1/256 of its value.
struct F8e4m3 {
  static constexpr unsigned kBytes = 1;
  using Lane = float;

  KERNEL_CODE static float decode(std::uint32_t bits) {
    const std::uint32_t magnitude = bits & 0x7f;
    return F16::decode(magnitude == 0x7f ? 0x7e00 : (bits & 0x80) << 8 | magnitude << 7) * 256.0F;
  }
  KERNEL_CODE static std::uint32_t encode(float value) {
    return round_to_f8<3, 7, 0x43e00000 /* 448 */, 0x7f>(value);
  }
};

/// Element `index` of the packs. Only a constant index leaves them in registers.
template <class Format>
KERNEL_CODE typename Format::Lane element_of(const Pack* packs, unsigned index) {
  const unsigned at = index * Format::kBytes;
  const Pack& pack = packs[at / kPackBytes];
  const unsigned word = at % kPackBytes / 4;
  if constexpr (Format::kBytes == 8) {
    return Format::decode(pack.words[word] | std::uint64_t{pack.words[word + 1]} << 32);
  } else {
    return Format::decode(pack.words[word] >> at % 4 * 8 & ~0U >> 8 * (4 - Format::kBytes));
  }
}

/// The element's bits must be zero before.
template <class Format>
KERNEL_CODE void set_element(Pack* packs, unsigned index, typename Format::Lane value) {
  const unsigned at = index * Format::kBytes;
  Pack& pack = packs[at / kPackBytes];
  const unsigned word = at % kPackBytes / 4;
  const auto bits = Format::encode(value);
  pack.words[word] |= static_cast<std::uint32_t>(bits) << at % 4 * 8;
  if constexpr (Format::kBytes == 8) pack.words[word + 1] = static_cast<std::uint32_t>(bits >> 32);
}

/// Calls `visit` with the format of `type`. For host code as well, which is why it is constexpr.
template <class Visit>
constexpr auto with_format(DataType type, Visit visit) {
  switch (type) {
    case DataType::f64:
      return visit(F64{});
    case DataType::f32:
      return visit(F32{});
    case DataType::f16:
      return visit(F16{});
    case DataType::bf16:
      return visit(Bf16{});
    case DataType::f8e4m3:
      return visit(F8e4m3{});
    case DataType::f8e5m2:
      return visit(F8e5m2{});
    case DataType::i64:
    case DataType::u64:
      return visit(Integer<8>{});
    case DataType::i32:
    case DataType::u32:
      return visit(Integer<4>{});
    case DataType::i16:
    case DataType::u16:
      return visit(Integer<2>{});
    default:
      return visit(Integer<1>{});
  }
}

/// The same for what a reduction reads and writes: one type, or a narrow float and f32.
template <class Visit>
constexpr auto with_formats(const device::Arithmetic& arithmetic, Visit visit) {
  const bool narrows = arithmetic.in == DataType::f32;
  return with_format(narrows ? arithmetic.out : arithmetic.in, [&]<class Format>(Format format) {
    if constexpr (std::is_same_v<typename Format::Lane, float> && Format::kBytes < 4) {
      if (narrows) return visit(F32{}, format);
      if (arithmetic.out == DataType::f32) return visit(format, F32{});
    }
    return visit(format, format);
  });
}

}  // namespace collectives::kernels
