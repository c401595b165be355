#pragma once

#include <collectives/error.hpp>

#include <mpi.h>

namespace collectives::mpi_layer {

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_in_mpi(const char* function, int code) {
  throw Error(ErrorCode::system, std::string(function) + " returned " + std::to_string(code) + ".");
}

/// For the layer's own calls, on a communicator whose errors may not be fatal.
inline void check(const char* function, int code) {
  if (code != MPI_SUCCESS) fail_in_mpi(function, code);
}

}  // namespace collectives::mpi_layer
