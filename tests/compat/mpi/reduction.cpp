// The reductions, on terms whose result is exact in any order.
#include <array>
#include <complex>
#include <cstdlib>
#include <numeric>

#include "array.hpp"

namespace collectives::testing {
namespace {

enum class Form { all_reduce, reduce, equal_blocks, blocks };

template <typename T>
constexpr bool kIsComplex = !std::is_arithmetic_v<T>;

template <typename T>
T combine(MPI_Op op, T left, T right) {
  if constexpr (!kIsComplex<T>) {
    if (op == MPI_MIN) return std::min(left, right);
    if (op == MPI_MAX) return std::max(left, right);
    if (op == MPI_PROD) return static_cast<T>(left * right);
  }
  if constexpr (std::is_integral_v<T>) {
    if (op == MPI_BAND) return left & right;
    if (op == MPI_BOR) return left | right;
    if (op == MPI_BXOR) return left ^ right;
    if (op == MPI_LOR) return 1;
  }
  return static_cast<T>(left + right);
}

template <typename T>
T term_of(MPI_Op op, int rank, int index, bool is_ours) {
  const std::uint64_t bits = bits_of(rank, 0, index);
  const int magnitude = static_cast<int>(1 + bits % 2);
  const int small = (bits & 4) != 0 && !std::is_unsigned_v<T> ? -magnitude : magnitude;
  if constexpr (kIsComplex<T>) {
    return T(static_cast<T::value_type>(small), static_cast<T::value_type>(magnitude + rank));
  } else if (op == MPI_LOR) {
    return 1;
  } else {
    // Some releases of MPI compare unsigned numbers as signed ones.
    const bool takes_any = std::is_integral_v<T> && is_ours && op != MPI_SUM && op != MPI_PROD;
    return takes_any ? static_cast<T>(bits) : static_cast<T>(small);
  }
}

std::vector<int> blocks_for(const Trial& trial, Form form) {
  std::vector<int> blocks(trial.size, trial.some_count());
  if (form != Form::blocks) return blocks;
  // Half of them are cut as the library cuts a buffer.
  const int longer = trial.shared.one_in(2) ? trial.shared.below(trial.size) : -1;
  for (int rank = 0; rank < trial.size; ++rank) {
    blocks[rank] = longer < 0 ? trial.some_count() : blocks[rank] + (rank < longer ? 1 : 0);
  }
  return blocks;
}

template <typename T>
void try_reduction_of(const Trial& trial, MPI_Datatype type) {
  static const bool takes_all = std::getenv("COLLECTIVES_MPI_TAKE") != nullptr;
  const bool is_ours = takes_all && trial.size > 1;
  const std::array ops{MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LOR};
  MPI_Op op = ops[trial.shared.below(kIsComplex<T> ? 1 : std::is_integral_v<T> ? 8 : 4)];
  const auto form = static_cast<Form>(trial.shared.below(4));
  const int root = trial.shared.below(trial.size);
  const bool has_result = form != Form::reduce || trial.rank == root;
  const bool in_place = trial.shared.one_in(3) && has_result;

  const std::vector<int> blocks = blocks_for(trial, form);
  const bool scatters = form >= Form::equal_blocks;
  const int own = blocks[trial.rank];
  const int total = scatters ? std::reduce(blocks.begin(), blocks.end()) : own;
  const int before = scatters ? std::reduce(blocks.begin(), blocks.begin() + trial.rank) : 0;
  const auto layout = [&] {
    return is_ours && trial.own.one_in(4) ? Array::misaligned : Array::plain;
  };
  Array sent(layout(), type, total);
  Array received(layout(), type, total);
  for (int index = 0; index < total; ++index) {
    const T term = term_of<T>(op, trial.rank, index, is_ours);
    (in_place ? received : sent).set(index, &term);
  }
  for (int index = 0; index < own && has_result; ++index) {
    T result = term_of<T>(op, 0, before + index, is_ours);
    for (int rank = 1; rank < trial.size; ++rank) {
      result = combine(op, result, term_of<T>(op, rank, before + index, is_ours));
    }
    received.expect(index, &result);
  }

  void* const in = in_place ? MPI_IN_PLACE : sent.base();
  void* const out = has_result ? received.base() : nullptr;
  if (form == Form::all_reduce) {
    call(trial, "MPI_Allreduce", MPI_Allreduce, in, out, own, type, op);
  } else if (form == Form::reduce) {
    call(trial, "MPI_Reduce", MPI_Reduce, in, out, own, type, op, root);
  } else if (form == Form::equal_blocks) {
    call(trial, "MPI_Reduce_scatter_block", MPI_Reduce_scatter_block, in, out, own, type, op);
  } else {
    call(trial, "MPI_Reduce_scatter", MPI_Reduce_scatter, in, out, PerRank{blocks}, type, op);
  }
  sent.check("send");
  received.check("receive");
}

}  // namespace

void try_reduction(const Trial& trial) {
  struct Case {
    void (*run)(const Trial&, MPI_Datatype);
    MPI_Datatype type;
  };
  const std::vector<Case> cases{
      {try_reduction_of<double>, MPI_DOUBLE},
      {try_reduction_of<double>, MPI_DOUBLE_PRECISION},
      {try_reduction_of<float>, MPI_FLOAT},
      {try_reduction_of<float>, MPI_REAL},
      {try_reduction_of<std::complex<double>>, MPI_C_DOUBLE_COMPLEX},
      {try_reduction_of<std::complex<float>>, MPI_C_FLOAT_COMPLEX},
      {try_reduction_of<std::int64_t>, MPI_LONG},
      {try_reduction_of<std::int64_t>, MPI_LONG_LONG},
      {try_reduction_of<std::int64_t>, MPI_INT64_T},
      {try_reduction_of<std::int32_t>, MPI_INT},
      {try_reduction_of<std::int32_t>, MPI_INT32_T},
      {try_reduction_of<std::int16_t>, MPI_SHORT},
      {try_reduction_of<std::int16_t>, MPI_INT16_T},
      {try_reduction_of<std::int8_t>, MPI_SIGNED_CHAR},
      {try_reduction_of<std::int8_t>, MPI_INT8_T},
      {try_reduction_of<std::uint64_t>, MPI_UNSIGNED_LONG},
      {try_reduction_of<std::uint64_t>, MPI_UNSIGNED_LONG_LONG},
      {try_reduction_of<std::uint64_t>, MPI_UINT64_T},
      {try_reduction_of<std::uint32_t>, MPI_UNSIGNED},
      {try_reduction_of<std::uint32_t>, MPI_UINT32_T},
      {try_reduction_of<std::uint16_t>, MPI_UNSIGNED_SHORT},
      {try_reduction_of<std::uint16_t>, MPI_UINT16_T},
      {try_reduction_of<std::uint8_t>, MPI_UNSIGNED_CHAR},
      {try_reduction_of<std::uint8_t>, MPI_UINT8_T},
  };
  const Case& chosen = cases[trial.shared.below(cases.size())];
  chosen.run(trial, chosen.type);
}

}  // namespace collectives::testing
