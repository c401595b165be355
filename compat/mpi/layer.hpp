#pragma once

#include "comm_table.hpp"
#include "job.hpp"
#include "tally.hpp"

namespace collectives::mpi_layer {

/// All that the layer has in a process.
struct Layer {
  /// Null before MPI_Init has returned, and from the start of MPI_Finalize. No other thread may be
  /// in MPI at those times.
  static inline Layer* current = nullptr;

  /// After MPI_Init, which may pass through several of the layer's names. It ends the job if it
  /// fails, since the other ranks would wait for this one.
  static void start() noexcept;

  Job job;
  CommTable comms{job};
  Tally tally;
};

}  // namespace collectives::mpi_layer
