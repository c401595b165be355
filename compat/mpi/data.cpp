#include "data.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "errors.hpp"

namespace collectives::mpi_layer {
namespace {

using enum Data::Kind;

struct Predefined {
  MPI_Datatype type;
  Data::Kind kind;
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

/// How the type was made. MPI_UNDEFINED if that was with large counts, about which the older
/// functions refuse to tell.
int combiner_of(MPI_Datatype type) {
  using LargeEnvelope = int (*)(MPI_Datatype, Count*, Count*, Count*, Count*, int*);
  static const auto large_envelope =
      reinterpret_cast<LargeEnvelope>(dlsym(RTLD_DEFAULT, "PMPI_Type_get_envelope_c"));
  int combiner = MPI_UNDEFINED;
  if (large_envelope != nullptr) {
    Count unused = 0;
    Count large_counts = 0;
    check("MPI_Type_get_envelope_c",
          large_envelope(type, &unused, &unused, &large_counts, &unused, &combiner));
    return large_counts == 0 ? combiner : MPI_UNDEFINED;
  }
  int unused = 0;
  check("MPI_Type_get_envelope",
        PMPI_Type_get_envelope(type, &unused, &unused, &unused, &combiner));
  return combiner;
}

/// Whether it only repeats a predefined type. Any other may permute its bytes, even without a gap.
bool keeps_order(MPI_Datatype type) {
  const int combiner = combiner_of(type);
  if (combiner != MPI_COMBINER_CONTIGUOUS && combiner != MPI_COMBINER_DUP) {
    return combiner == MPI_COMBINER_NAMED;
  }
  int count = 0;
  MPI_Aint no_address = 0;
  MPI_Datatype inner = MPI_DATATYPE_NULL;
  check("MPI_Type_get_contents",
        PMPI_Type_get_contents(type, 1, 0, 1, &count, &no_address, &inner));
  const bool result = keeps_order(inner);
  constexpr std::array kNeverFreed{+MPI_COMBINER_NAMED, +MPI_COMBINER_F90_REAL,
                                   +MPI_COMBINER_F90_COMPLEX, +MPI_COMBINER_F90_INTEGER};
  if (std::ranges::count(kNeverFreed, combiner_of(inner)) == 0) PMPI_Type_free(&inner);
  return result;
}

}  // namespace

Data::Data(const void* base, Count count, MPI_Datatype type)
    : base_(reinterpret_cast<std::uintptr_t>(base)), count_(count), type_(type) {
  if (count < 0 || type == MPI_DATATYPE_NULL || base == MPI_IN_PLACE) {
    count_ = -1;
    return;
  }
  for (const Predefined& known : kPredefined) {
    if (known.type != type) continue;
    int size = known.size;
    if (size == 0) check("MPI_Type_size", PMPI_Type_size(type, &size));
    size_ = extent_ = size;
    kind_ = known.kind;
    return;
  }
  inspect_derived_type();
}

void Data::inspect_derived_type() {
  MPI_Count size = 0;
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  check("MPI_Type_size_x", PMPI_Type_size_x(type_, &size));
  check("MPI_Type_get_extent_x", PMPI_Type_get_extent_x(type_, &lower_bound, &extent));
  size_ = size;
  extent_ = extent;
  is_contiguous_ = size == extent && keeps_order(type_);
}

std::optional<Reduction> Data::reduction(MPI_Op op) const {
  using enum DataType;
  const std::optional<ReduceOp> ours = op_of(op);
  if (!ours || kind_ == other) return {};
  const bool is_bitwise = op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR;
  if (kind_ == real || kind_ == complex) {
    const Count size = kind_ == complex ? size_ / 2 : size_;
    if (is_bitwise || (kind_ == complex && op != MPI_SUM) || (size != 4 && size != 8)) return {};
    return Reduction{size == 8 ? f64 : f32, *ours};
  }
  if (kind_ == byte && !is_bitwise) return {};
  const bool is_signed = kind_ == signed_integer;
  if (size_ == 8) return Reduction{is_signed ? i64 : u64, *ours};
  if (size_ == 4) return Reduction{is_signed ? i32 : u32, *ours};
  if (size_ == 2) return Reduction{is_signed ? i16 : u16, *ours};
  return Reduction{is_signed ? i8 : u8, *ours};
}

}  // namespace collectives::mpi_layer
