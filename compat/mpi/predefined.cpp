#include "predefined.hpp"

#include <array>

#include "errors.hpp"

namespace collectives::mpi_layer {
namespace {

using enum Kind;

struct Predefined {
  MPI_Datatype type;
  Kind kind;
  int size = 0;  ///< 0 for Fortran's default kinds, whose sizes depend on how MPI was built.
};

/// The commonest come first.
const std::array kPredefined{
    Predefined{MPI_DOUBLE, real, 8},
    Predefined{MPI_FLOAT, real, 4},
    Predefined{MPI_INT, signed_integer, 4},
    Predefined{MPI_BYTE, byte, 1},
    Predefined{MPI_DOUBLE_PRECISION, real},
    Predefined{MPI_INTEGER, signed_integer},
    Predefined{MPI_LONG, signed_integer, sizeof(long)},
    Predefined{MPI_CHAR, other, 1},
    Predefined{MPI_REAL, real},
    Predefined{MPI_DOUBLE_COMPLEX, complex},
    Predefined{MPI_COMPLEX, complex},
    Predefined{MPI_C_DOUBLE_COMPLEX, complex, 16},
    Predefined{MPI_C_FLOAT_COMPLEX, complex, 8},
    Predefined{MPI_CXX_DOUBLE_COMPLEX, complex, 16},
    Predefined{MPI_CXX_FLOAT_COMPLEX, complex, 8},
    Predefined{MPI_LONG_LONG, signed_integer, 8},
    Predefined{MPI_SHORT, signed_integer, 2},
    Predefined{MPI_SIGNED_CHAR, signed_integer, 1},
    Predefined{MPI_UNSIGNED_LONG_LONG, unsigned_integer, 8},
    Predefined{MPI_UNSIGNED_LONG, unsigned_integer, sizeof(long)},
    Predefined{MPI_UNSIGNED, unsigned_integer, 4},
    Predefined{MPI_UNSIGNED_SHORT, unsigned_integer, 2},
    Predefined{MPI_UNSIGNED_CHAR, unsigned_integer, 1},
    Predefined{MPI_INT64_T, signed_integer, 8},
    Predefined{MPI_INT32_T, signed_integer, 4},
    Predefined{MPI_INT16_T, signed_integer, 2},
    Predefined{MPI_INT8_T, signed_integer, 1},
    Predefined{MPI_UINT64_T, unsigned_integer, 8},
    Predefined{MPI_UINT32_T, unsigned_integer, 4},
    Predefined{MPI_UINT16_T, unsigned_integer, 2},
    Predefined{MPI_UINT8_T, unsigned_integer, 1},
#ifdef MPI_REAL8  // An Open MPI without Fortran lacks these.
    Predefined{MPI_REAL8, real, 8},
    Predefined{MPI_REAL4, real, 4},
    Predefined{MPI_INTEGER8, signed_integer, 8},
    Predefined{MPI_INTEGER4, signed_integer, 4},
    Predefined{MPI_COMPLEX16, complex, 16},
    Predefined{MPI_COMPLEX8, complex, 8},
#endif
};

std::optional<ReduceOp> op_of(MPI_Op op) {
  if (op == MPI_SUM) return ReduceOp::sum;
  if (op == MPI_MAX) return ReduceOp::max;
  if (op == MPI_MIN) return ReduceOp::min;
  if (op == MPI_PROD) return ReduceOp::prod;
  if (op == MPI_BAND) return ReduceOp::bit_and;
  if (op == MPI_BOR) return ReduceOp::bit_or;
  if (op == MPI_BXOR) return ReduceOp::bit_xor;
  return {};
}

[[gnu::noinline]] int size_by_mpi(MPI_Datatype type) {
  int size = 0;
  check("MPI_Type_size", PMPI_Type_size(type, &size));
  return size;
}

}  // namespace

Description describe(MPI_Datatype type) {
  if (type == MPI_DATATYPE_NULL) return {};  // An MPI gives that name to the types that it lacks.
  for (const Predefined& known : kPredefined) {
    if (known.type == type) return {known.kind, known.size != 0 ? known.size : size_by_mpi(type)};
  }
  return {};
}

std::optional<Reduction> reduction_of(MPI_Datatype type, MPI_Op op) {
  using enum DataType;
  const std::optional<ReduceOp> ours = op_of(op);
  if (!ours) return {};
  const auto [kind, size] = describe(type);
  const bool is_bitwise = *ours >= ReduceOp::bit_and;
  if (kind == real || kind == complex) {
    const int parts = kind == complex ? 2 : 1;
    if (is_bitwise || (kind == complex && ours != ReduceOp::sum)) return {};
    if (size != 4 * parts && size != 8 * parts) return {};
    return Reduction{size == 8 * parts ? f64 : f32, *ours, parts};
  }
  if (kind == other || (kind == byte && !is_bitwise)) return {};
  const bool is_signed = kind == signed_integer;
  if (size == 8) return Reduction{is_signed ? i64 : u64, *ours, 1};
  if (size == 4) return Reduction{is_signed ? i32 : u32, *ours, 1};
  if (size == 2) return Reduction{is_signed ? i16 : u16, *ours, 1};
  return Reduction{is_signed ? i8 : u8, *ours, 1};
}

}  // namespace collectives::mpi_layer
