// The fast loop: several full vectors at a time, while the results are ordinary numbers.
#pragma once

#include "reduce/simd/bf16_pairs.hpp"
#include "reduce/simd/formats.hpp"
#include "reduce/simd/operations.hpp"
#include "reduce/simd/pieces.hpp"

namespace collectives::reduce {
namespace {

template <class In, class Out>
constexpr bool kUsesBf16Pairs = std::conjunction_v<std::is_same<In, Bf16>, std::is_same<Out, Bf16>>;

/// The elements that stay in registers while every source is added to them.
template <class In, class Out, std::size_t kVectors>
struct Batch {
  using Lane = typename In::Lane;
  using Read = typename In::Stored;
  using Written = typename Out::Stored;
  static constexpr std::size_t kLanes = kFullVectorBytes / sizeof(Lane);
  static constexpr std::size_t kElements = kVectors * kLanes;
  using Lanes = Vector<Lane, kLanes>;

  COLLECTIVES_INLINE static Lanes read(const std::byte* from, std::size_t index) {
    if constexpr (kUsesBf16Pairs<In, Out>) {
      const auto pairs = load<Bf16Pairs>(from + index / 2 * kFullVectorBytes);
      return index % 2 == 0 ? even_elements(pairs) : odd_elements(pairs);
    } else {
      return In::template decode<kLanes>(
          load_lanes<Read, kLanes>(from + index * kLanes * sizeof(Read)));
    }
  }

  COLLECTIVES_INLINE static void write(std::byte* to, const Lanes (&totals)[kVectors]) {
    if constexpr (kUsesBf16Pairs<In, Out>) {
#pragma GCC unroll 8
      for (std::size_t index = 0; index < kVectors; index += 2) {
        store(to + index / 2 * kFullVectorBytes,
              round_into_pairs(totals[index], totals[index + 1]));
      }
    } else {
#pragma GCC unroll 8
      for (std::size_t index = 0; index < kVectors; ++index) {
        store_lanes<Written, kLanes>(to + index * kLanes * sizeof(Written),
                                     Out::template encode<kLanes>(totals[index]));
      }
    }
  }
};

/// True if any lane is a NaN or, with kOrInfinity, an infinity. It first tests the sum of the
/// vectors. With kOrInfinity huge values can raise a false alarm, which changes no result.
template <bool kOrInfinity, class Lanes, std::size_t kCount>
COLLECTIVES_INLINE bool may_hold_nan(const Lanes (&vectors)[kCount]) {
  Lanes sum = vectors[0];
#pragma GCC unroll 8
  for (std::size_t index = 1; index < kCount; ++index) sum += vectors[index];
  if (!any(is_nan(kOrInfinity ? nan_unless_finite(sum) : sum))) [[likely]] {
    return false;
  }
  // Infinities of both signs, as in gradients that have overflowed, add up to a NaN too.
  auto found = is_nan(vectors[0]);
#pragma GCC unroll 8
  for (std::size_t index = 1; index < kCount; ++index) found |= is_nan(vectors[index]);
  return kOrInfinity || any(found);
}

/// Reduces whole batches from element `first`, and returns where it stopped: at the remainder, or
/// at a batch that needs reduce_pieces. It has written nothing there, so the sources are intact.
template <class In, class Out, ReduceOp kOp, Scaled kScaled, std::size_t kVectors>
COLLECTIVES_INLINE std::size_t reduce_batches(std::byte* out, const std::byte* const* sources,
                                              std::size_t source_count, std::size_t count,
                                              const Finish& finish, std::size_t first) {
  using Layout = Batch<In, Out, kVectors>;
  using Lane = typename Layout::Lane;
  constexpr bool kFloats = std::is_floating_point_v<Lane>;

  const bool finishes = kFloats && changes_values(finish);
  const Finisher<std::conditional_t<kFloats, Lane, float>> finisher(finish);
  const Factors<Lane, kScaled> factors(finish);

  for (; first + Layout::kElements <= count; first += Layout::kElements) {
    const std::size_t offset = first * sizeof(typename In::Stored);
    typename Layout::Lanes totals[kVectors];
#pragma GCC unroll 8
    for (std::size_t index = 0; index < kVectors; ++index) {
      totals[index] = factors.first(Layout::read(sources[0] + offset, index));
    }
    for (std::size_t source = 1; source < source_count; ++source) {
#pragma GCC unroll 8
      for (std::size_t index = 0; index < kVectors; ++index) {
        totals[index] = combine<kOp>(totals[index],
                                     factors.later(Layout::read(sources[source] + offset, index)));
      }
    }

    if constexpr (kFloats) {
      if (finishes) finisher.apply(totals);
      if (may_hold_nan < kOp == ReduceOp::avg > (totals)) [[unlikely]] {
        break;
      }
    }
    Layout::write(out + first * sizeof(typename Out::Stored), totals);
  }
  return first;
}

}  // namespace
}  // namespace collectives::reduce
