// The reduction of any number of sources, left to right, to the same bits as the CPU's kernels.
// There is one instance for each format. The operation is chosen by a branch that all threads take
// alike, once for each tile and source.
#pragma once

#include "kernels/formats.hpp"
#include "kernels/read_ahead.hpp"

namespace collectives::kernels {

/// NaN wins, and -0 is below +0.
template <bool kLeast, class Lane>
KERNEL_CODE Lane extreme_float(Lane a, Lane b) {
  using Bits = std::conditional_t<sizeof(Lane) == 8, std::uint64_t, std::uint32_t>;
  const Bits either = bits_as<Bits>(a) | bits_as<Bits>(b);
  const Bits both = bits_as<Bits>(a) & bits_as<Bits>(b);
  const Lane on_a_tie = bits_as<Lane>(!kLeast && a == b ? both : either);
  return a < b ? (kLeast ? a : b) : b < a ? (kLeast ? b : a) : on_a_tie;
}

/// Whether a sum in that format can overflow its accumulator although its mean fits.
template <class Format>
constexpr bool kCanOverflow =
    std::is_same_v<Format, F64> || std::is_same_v<Format, F32> || std::is_same_v<Format, Bf16>;

/// One element of a mean whose sum has overflowed.
template <class In>
RARE_KERNEL_CODE typename In::Lane redo_in_f64(Sources sources, std::size_t index, float divisor,
                                               double scale) {
  constexpr double kRedoFactor = 0x1p-32;  // As on the CPU.
  double sum = -0.0;
  for (unsigned source = 0; source < sources.count; ++source) {
    const Pack term = load_ragged(sources[source] + index * In::kBytes, In::kBytes);
    sum += element_of<In>(&term, 0) * kRedoFactor;
  }
  return static_cast<typename In::Lane>(sum / divisor * scale / kRedoFactor);
}

/// The running results of one thread. Each of its runs of elements fills a pack of the narrower
/// format. It has as many as the registers allow, which spreads the cost of the loops.
template <class In, class Out>
class Totals {
 public:
  static constexpr unsigned kCount =
      kPackBytes / (In::kBytes < Out::kBytes ? In::kBytes : Out::kBytes);
  static constexpr unsigned kRuns = kCount <= 4 ? 4 : 16 / kCount;
  using Tiles = Tiling<kRuns, kCount>;
  using Reader = ReadAhead<kRuns, kCount * In::kBytes / kPackBytes>;

  /// For the tile in which the thread's runs start at `first`. No element exists from `end` on.
  KERNEL_CODE Totals(unsigned first, unsigned end) : first_(first), end_(end) {}

  KERNEL_CODE void gather(Reader& reader, unsigned sources, const device::Arithmetic& arithmetic) {
    Pack terms[Reader::kPacks];
    reader.take(terms);
    apply(terms, [](Lane /*total*/, Lane term) { return term; });
    const bool is_guarded = kGuardsMeans && arithmetic.op == ReduceOp::avg;
    if (is_guarded && arithmetic.first_factor != 1) {
      const auto factor = static_cast<Lane>(arithmetic.first_factor);
      apply(terms, [factor](Lane total, Lane /*term*/) { return total * factor; });
    }
    const bool adds = is_guarded ? arithmetic.later_factor == 1
                                 : arithmetic.op == ReduceOp::sum || arithmetic.op == ReduceOp::avg;
    NOT_UNROLLED
    for (unsigned source = 1; source < sources; ++source) {
      reader.take(terms);
      if (adds) {
        apply(terms, [](Lane a, Lane b) { return a + b; });
      } else {
        combine(terms, arithmetic);
      }
    }
  }

  KERNEL_CODE void finish(Sources sources, const device::Arithmetic& arithmetic) {
    if constexpr (kFloats) {
      if (arithmetic.divisor == 1 && arithmetic.scale == 1) return;
      const bool redoes = arithmetic.op == ReduceOp::avg && arithmetic.first_factor == 1 &&
                          arithmetic.later_factor == 1;
      UNROLLED
      for (unsigned i = 0; i < kRuns * kCount; ++i) {
        lanes_[i] =
            lanes_[i] / static_cast<Lane>(arithmetic.divisor) * static_cast<Lane>(arithmetic.scale);
        if constexpr (kGuardsMeans) {
          const unsigned element = start_of(i / kCount) + i % kCount;
          if (!redoes || element >= end_ || !is_nan(lanes_[i] * 0)) continue;
          lanes_[i] = redo_in_f64<In>(sources, element, arithmetic.divisor, arithmetic.scale);
        }
      }
    }
  }

  KERNEL_CODE void write(std::byte* to) const {
    Pack packs[kRuns * kPacksOut] = {};
    UNROLLED
    for (unsigned i = 0; i < kRuns * kCount; ++i) set_element<Out>(packs, i, lanes_[i]);
    std::byte* const first = to + first_ * Out::kBytes;
    const auto offset_of = [](unsigned pack) {
      return pack / kPacksOut * Tiles::kBetweenRuns * Out::kBytes + pack % kPacksOut * kPackBytes;
    };
    if (first_ + Tiles::kReach <= end_ && misalignment(first) == 0) {
      UNROLLED
      for (unsigned pack = 0; pack < kRuns * kPacksOut; ++pack)
        object_at<Pack>(first + offset_of(pack)) = packs[pack];
      return;
    }
    const unsigned left = (end_ - first_) * Out::kBytes;
    UNROLLED
    for (unsigned pack = 0; pack < kRuns * kPacksOut; ++pack) {
      if (offset_of(pack) >= left) return;
      store(first + offset_of(pack), packs[pack], left - offset_of(pack));
    }
  }

 private:
  using Lane = typename In::Lane;
  static constexpr bool kFloats = std::is_floating_point_v<Lane>;
  static constexpr bool kGuardsMeans = kCanOverflow<In> && kCanOverflow<Out>;
  static constexpr unsigned kPacksOut = kCount * Out::kBytes / kPackBytes;

  [[nodiscard]] KERNEL_CODE unsigned start_of(unsigned run) const {
    return first_ + run * Tiles::kBetweenRuns;
  }

  template <class Operation>
  KERNEL_CODE void apply(const Pack* terms, Operation operation) {
    UNROLLED
    for (unsigned i = 0; i < kRuns * kCount; ++i)
      lanes_[i] = operation(lanes_[i], element_of<In>(terms, i));
  }

  /// All but a plain sum.
  KERNEL_CODE void combine(const Pack* terms, const device::Arithmetic& arithmetic) {
    const ReduceOp op = arithmetic.op;
    if (kGuardsMeans && op == ReduceOp::avg) {
      const auto factor = static_cast<Lane>(arithmetic.later_factor);
      apply(terms, [factor](Lane a, Lane b) { return a + b * factor; });
    } else if (op == ReduceOp::prod) {
      apply(terms, [](Lane a, Lane b) { return a * b; });
    } else if constexpr (kFloats) {
      if (op == ReduceOp::min) {
        apply(terms, [](Lane a, Lane b) { return extreme_float<true>(a, b); });
      } else {
        apply(terms, [](Lane a, Lane b) { return extreme_float<false>(a, b); });
      }
    } else if (op == ReduceOp::min || op == ReduceOp::max) {
      // Flipping the sign bit orders signed values, and flipping all bits turns the order round.
      const Lane sign = arithmetic.in < DataType::u64 ? Lane{1} << (8 * In::kBytes - 1) : 0;
      const Lane flip = op == ReduceOp::min ? sign : ~sign;
      apply(terms, [flip](Lane a, Lane b) { return (a ^ flip) < (b ^ flip) ? a : b; });
    } else {
      // Each is made of the bits that both have, of those that just one has, or of both kinds.
      const Lane both = op != ReduceOp::bit_xor ? ~Lane{0} : 0;
      const Lane one = op != ReduceOp::bit_and ? ~Lane{0} : 0;
      apply(terms, [=](Lane a, Lane b) { return (a & b & both) | ((a ^ b) & one); });
    }
  }

  const unsigned first_;
  const unsigned end_;
  Lane lanes_[kRuns * kCount] = {};
};

template <class In, class Out>
KERNEL_CODE void reduce_as(Team team, std::byte* to, Sources sources, unsigned count,
                           const device::Arithmetic& arithmetic, Landing& landing) {
  using Sums = Totals<In, Out>;
  typename Sums::Reader reader(team, sources, count * In::kBytes, landing);
  NOT_UNROLLED
  for (unsigned at = Sums::Tiles::first_of(team); at < count; at += Sums::Tiles::stride_of(team)) {
    Sums totals(at, count);
    totals.gather(reader, sources.count, arithmetic);
    totals.finish(sources, arithmetic);
    totals.write(to);
  }
}

KERNEL_CODE void reduce_span(Team team, std::byte* to, Sources sources, unsigned count,
                             const device::Arithmetic& arithmetic, Landing& landing) {
  with_formats(arithmetic, [&]<class In, class Out>(In /*in*/, Out /*out*/) {
    reduce_as<In, Out>(team, to, sources, count, arithmetic, landing);
  });
}

}  // namespace collectives::kernels
