#pragma once

#include <collectives/error.hpp>

#include <mpi.h>

namespace collectives::mpi_layer {

/// For the layer's own calls, on a communicator whose errors may not be fatal.
inline void check(const char* function, int code) {
  if (code == MPI_SUCCESS) return;
  throw Error(ErrorCode::system, std::string(function) + " returned " + std::to_string(code) + ".");
}

}  // namespace collectives::mpi_layer
