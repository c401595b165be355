// MPI's predefined types and operations, in the library's terms.
#pragma once

#include <collectives/types.hpp>

#include <mpi.h>

#include <optional>

namespace collectives::mpi_layer {

enum class Kind { signed_integer, unsigned_integer, real, complex, byte, other };

struct Description {
  Kind kind = Kind::other;
  int size = 0;  ///< 0 for a derived type, and for a rare predefined one.
};

Description describe(MPI_Datatype type);

struct Reduction {
  DataType type;
  ReduceOp op;
  int parts;  ///< Our elements in one of MPI's: two for a complex number.
};

/// Empty if the library lacks it, or MPI does not define it.
std::optional<Reduction> reduction_of(MPI_Datatype type, MPI_Op op);

}  // namespace collectives::mpi_layer
