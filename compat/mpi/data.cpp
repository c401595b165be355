#include "data.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "errors.hpp"

namespace collectives::mpi_layer {
namespace {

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
  size_ = extent_ = describe(type).size;
  if (size_ == 0) inspect_other_type();
}

void Data::inspect_other_type() {
  MPI_Count size = 0;
  MPI_Count lower_bound = 0;
  MPI_Count extent = 0;
  check("MPI_Type_size_x", PMPI_Type_size_x(type_, &size));
  check("MPI_Type_get_extent_x", PMPI_Type_get_extent_x(type_, &lower_bound, &extent));
  size_ = size;
  extent_ = extent;
  is_contiguous_ = size == extent && keeps_order(type_);
}

}  // namespace collectives::mpi_layer
