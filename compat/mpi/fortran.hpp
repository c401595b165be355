// The arguments of Open MPI's Fortran bindings, which call PMPI's functions and so would pass the
// layer by. MPICH's call MPI's.
#pragma once

#include <mpi.h>

#include <type_traits>

#ifdef OPEN_MPI
// Fortran's constants are common blocks, which are known by their addresses.
extern "C" [[gnu::weak, gnu::visibility("default")]] int mpi_fortran_in_place_;
extern "C" [[gnu::weak, gnu::visibility("default")]] int mpi_fortran_bottom_;
#endif

namespace collectives::mpi_layer {

#ifdef OPEN_MPI

/// The argument that C has as a `T`.
template <typename T>
T from_fortran(void* argument) {
  if constexpr (std::is_same_v<T, MPI_Datatype>) {
    return PMPI_Type_f2c(*static_cast<MPI_Fint*>(argument));
  } else if constexpr (std::is_same_v<T, MPI_Op>) {
    return PMPI_Op_f2c(*static_cast<MPI_Fint*>(argument));
  } else if constexpr (std::is_same_v<T, int>) {
    return *static_cast<MPI_Fint*>(argument);
  } else {
    return static_cast<T>(argument == &mpi_fortran_in_place_ ? MPI_IN_PLACE
                          : argument == &mpi_fortran_bottom_ ? MPI_BOTTOM
                                                             : argument);
  }
}

/// Not if MPI was built for a compiler that spells names otherwise, or has longer integers.
inline bool can_take_fortran() {
  int size = 0;
  return &mpi_fortran_in_place_ != nullptr && PMPI_Type_size(MPI_INTEGER, &size) == MPI_SUCCESS &&
         size == sizeof(int);
}

#else

template <typename T>
T from_fortran(void* argument);

#endif

}  // namespace collectives::mpi_layer
