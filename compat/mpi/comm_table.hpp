#pragma once

#include <atomic>

#include "comm.hpp"

namespace collectives::mpi_layer {

/// Finds the Comm of a handle. Each is an attribute of its communicator, and so ends with it.
class CommTable {
 public:
  explicit CommTable(Job& job);
  CommTable(const CommTable&) = delete;
  CommTable& operator=(const CommTable&) = delete;

  /// From any thread. `handle` must not be MPI_COMM_NULL.
  Comm& operator[](MPI_Comm handle) {
    return handle == MPI_COMM_WORLD ? world_ : find_other(handle);
  }

 private:
  Comm& find_other(MPI_Comm handle);
  [[gnu::noinline]] Comm& attribute_of(MPI_Comm handle);

  Job& job_;
  Comm world_;
  int keyval_ = MPI_KEYVAL_INVALID;

  /// MPI may give a freed handle out again, and orders that after this has grown.
  std::atomic<std::uint64_t> frees_{0};
};

}  // namespace collectives::mpi_layer
