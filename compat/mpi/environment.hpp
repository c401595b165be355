#pragma once

#include <mpi.h>

namespace collectives::mpi_layer {

/// What the layer finds around it at start-up. Every rank has the same.
struct Environment {
  bool takes_all = false;     ///< COLLECTIVES_MPI_TAKE is `always`.
  bool logs = false;          ///< On some rank, COLLECTIVES_LOG is `info` or `debug`.
  bool is_gpu_aware = false;  ///< Some rank's MPI would take a buffer in GPU memory.
  bool has_rdma = false;      ///< Some host has such a device.
};

/// A collective call. Throws `invalid_argument` for a bad setting.
Environment agree_on_environment(MPI_Comm world);

}  // namespace collectives::mpi_layer
