#include "experts/host_rows.hpp"

#include <collectives/transport.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace collectives::experts {
namespace {

using Terms = std::span<const RowSums::Term>;

class Sources {
 public:
  explicit Sources(const RowSums& sums)
      : first_(static_cast<const std::byte*>(sums.first.data())),
        second_(static_cast<const std::byte*>(sums.second.data())),
        first_rows_(sums.first.count() / sums.width),
        row_bytes_(sums.width * size_of(sums.out.type())) {}

  [[nodiscard]] std::size_t row_bytes() const { return row_bytes_; }

  const std::byte* operator[](std::size_t row) const {
    return row < first_rows_ ? first_ + row * row_bytes_
                             : second_ + (row - first_rows_) * row_bytes_;
  }

 private:
  const std::byte* first_;
  const std::byte* second_;
  std::size_t first_rows_;
  std::size_t row_bytes_;
};

template <std::size_t kBytes>
struct Vectors {
  using Floats [[gnu::vector_size(kBytes)]] = float;
  using Words [[gnu::vector_size(kBytes)]] = std::uint32_t;
};

/// The running sums of one vector. A word of bf16 holds two numbers, which a mask and a shift widen
/// without moving them between lanes.
template <std::size_t kBytes, bool kIsBf16>
struct VectorSum {
  using Floats = typename Vectors<kBytes>::Floats;
  using Words = typename Vectors<kBytes>::Words;

  [[gnu::always_inline]] void add(const std::byte* from, std::size_t bytes, float weight) {
    Words words{};
    std::memcpy(&words, from, bytes);
    high += weight * reinterpret_cast<Floats>(kIsBf16 ? words & 0xffff0000 : words);
    if constexpr (kIsBf16) low += weight * reinterpret_cast<Floats>(words << 16);
  }

  /// As if `inner` were stored and then added. Its low 16 bits must be 0 if it is a NaN.
  [[gnu::always_inline]] void add(const VectorSum& inner) {
    if constexpr (kIsBf16) {
      add_rounded(high, inner.high);
      add_rounded(low, inner.low);
    } else {
      high += inner.high;
    }
  }

  [[gnu::always_inline]] static void add_rounded(Floats& total, const Floats& term) {
    const auto words = reinterpret_cast<Words>(term);
    total += reinterpret_cast<Floats>((words + 0x7fff + (words >> 16 & 1)) & 0xffff0000);
  }

  [[gnu::always_inline]] void store(std::byte* to, std::size_t bytes) const {
    auto words = reinterpret_cast<Words>(high);
    if constexpr (kIsBf16) {
      auto lower = reinterpret_cast<Words>(low);
      round_to_even(words);
      round_to_even(lower);
      words = (words & 0xffff0000) | lower >> 16;
    }
    std::memcpy(to, &words, bytes);
  }

  /// A NaN is replaced, since the carry could make a number of it.
  [[gnu::always_inline]] static void round_to_even(Words& words) {
    words = (words << 1) > 0xff000000 ? 0x7fc00000 : words + 0x7fff + (words >> 16 & 1);
  }

  Floats high{};
  Floats low{};
};

/// `next` are the terms of the next row. The processor cannot guess where those lie.
template <std::size_t kBytes, bool kIsBf16>
[[gnu::always_inline]] inline void sum_row(const Sources& sources, Terms terms, Terms next,
                                           std::byte* out) {
  constexpr std::size_t kVectors = 4;
  constexpr std::size_t kStep = kVectors * kBytes;
  std::size_t at = 0;
  for (; at + kStep <= sources.row_bytes(); at += kStep) {
    for (const RowSums::Term& term : next) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kStep; i += 64) __builtin_prefetch(sources[term.source] + at + i);
    }
    VectorSum<kBytes, kIsBf16> sums[kVectors];
    for (const auto [source, weight] : terms) {
      const std::byte* from = sources[source] + at;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kVectors; ++i) sums[i].add(from + i * kBytes, kBytes, weight);
    }
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kVectors; ++i) sums[i].store(out + at + i * kBytes, kBytes);
  }
  for (; at < sources.row_bytes(); at += kBytes) {
    const std::size_t bytes = std::min(kBytes, sources.row_bytes() - at);
    VectorSum<kBytes, kIsBf16> sum;
    for (const auto [source, weight] : terms) sum.add(sources[source] + at, bytes, weight);
    sum.store(out + at, bytes);
  }
}

/// Each caller has it inlined, and so compiled for its own instruction set.
template <std::size_t kBytes>
[[gnu::always_inline]] inline void sum_rows(const RowSums& sums) {
  const Sources sources(sums);
  const auto terms_of = [&](std::size_t index) {
    if (index == sums.rows.size()) return Terms();
    return sums.terms.first(sums.rows[index].end).subspan(sums.rows[index].begin);
  };
  for (std::size_t index = 0; index < sums.rows.size(); ++index) {
    const Terms terms = terms_of(index);
    std::byte* out =
        static_cast<std::byte*>(sums.out.data()) + sums.rows[index].target * sources.row_bytes();
    if (terms.size() == 1 && terms[0].weight == 1) {
      copy_bytes(out, sources[terms[0].source], sources.row_bytes());
    } else if (sums.out.type() == DataType::bf16) {
      sum_row<kBytes, true>(sources, terms, terms_of(index + 1), out);
    } else {
      sum_row<kBytes, false>(sources, terms, terms_of(index + 1), out);
    }
  }
}

/// Makes `kVectors` vectors of `bytes` each, from `at` on.
template <std::size_t kBytes, bool kIsBf16, std::size_t kVectors>
[[gnu::always_inline]] inline void sum_nested_vectors(std::span<const NestedTerm> terms,
                                                      std::byte* out, std::size_t at,
                                                      std::size_t bytes) {
  using Sums = VectorSum<kBytes, kIsBf16>[kVectors];
  const auto add = [&](Sums& sums, const NestedTerm& term) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kVectors; ++i)
      sums[i].add(term.row + at + i * kBytes, bytes, term.weight);
  };
  Sums outer;
  for (auto term = terms.begin(); term != terms.end(); ++term) {
    if (term->place == NestedTerm::outer) {
      add(outer, *term);
      continue;
    }
    Sums inner;
    for (; term->place == NestedTerm::inner; ++term) add(inner, *term);
    add(inner, *term);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kVectors; ++i) outer[i].add(inner[i]);
  }
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kVectors; ++i) outer[i].store(out + at + i * kBytes, bytes);
}

template <std::size_t kBytes, bool kIsBf16>
[[gnu::always_inline]] inline void sum_nested_row(std::span<const NestedTerm> terms,
                                                  std::span<std::byte> out) {
  constexpr std::size_t kVectors = 2;  // Both sums of bf16 then fit in the registers.
  std::size_t at = 0;
  for (; at + kVectors * kBytes <= out.size(); at += kVectors * kBytes) {
    sum_nested_vectors<kBytes, kIsBf16, kVectors>(terms, out.data(), at, kBytes);
  }
  for (; at < out.size(); at += kBytes) {
    sum_nested_vectors<kBytes, kIsBf16, 1>(terms, out.data(), at,
                                           std::min(kBytes, out.size() - at));
  }
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void sum_with_avx2(const RowSums& sums) { sum_rows<32>(sums); }

[[gnu::target("avx2")]] void sum_nested_with_avx2(std::span<const NestedTerm> terms, bool is_bf16,
                                                  std::span<std::byte> out) {
  is_bf16 ? sum_nested_row<32, true>(terms, out) : sum_nested_row<32, false>(terms, out);
}
#endif

}  // namespace

void sum_on_host(const RowSums& sums) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return sum_with_avx2(sums);
#endif
  sum_rows<16>(sums);
}

void sum_nested(std::span<NestedTerm> terms, DataType type, std::span<std::byte> out) {
  if (terms.size() == 1 && terms[0].weight == 1)
    return copy_bytes(out.data(), terms[0].row, out.size());
  // An inner sum that is the only term would be copied, so it is the outer one.
  const bool is_flat =
      !terms.empty() &&
      std::ranges::all_of(terms.first(terms.size() - 1),
                          [](const NestedTerm& term) { return term.place == NestedTerm::inner; });
  for (NestedTerm& term : terms) {
    if (is_flat) term.place = NestedTerm::outer;
    // Only a weight could give a NaN low bits, whose carry would make a number of it.
    if (type == DataType::bf16 && std::isnan(term.weight)) term.weight = NAN;
  }
  const bool is_bf16 = type == DataType::bf16;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return sum_nested_with_avx2(terms, is_bf16, out);
#endif
  is_bf16 ? sum_nested_row<16, true>(terms, out) : sum_nested_row<16, false>(terms, out);
}

}  // namespace collectives::experts
