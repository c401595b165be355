#pragma once

#include <mpi.h>

#include <array>
#include <atomic>

#include "policy.hpp"

namespace collectives::mpi_layer {

/// MPI's functions that the layer stands before. A large-count form counts as its plain one.
inline constexpr std::array<std::string_view, 14> kFunctions{
    "Allgather", "Allgatherv", "Allreduce", "Alltoall", "Alltoallv",      "Barrier",
    "Bcast",     "Gather",     "Gatherv",   "Reduce",   "Reduce_scatter", "Reduce_scatter_block",
    "Scatter",   "Scatterv"};

/// Counts what became of the calls, for the log's last lines.
class Tally {
 public:
  /// From any thread. `function` is an index of kFunctions.
  void count(std::size_t function, Verdict verdict) {
    const std::size_t index = function * kVerdicts + static_cast<std::size_t>(verdict);
    calls_[index].fetch_add(1, std::memory_order_relaxed);
  }

  /// A collective call, in which rank 0 prints the sums over all ranks.
  void print(MPI_Comm world) const;

 private:
  std::array<std::atomic<std::uint64_t>, kFunctions.size() * kVerdicts> calls_{};
};

}  // namespace collectives::mpi_layer
