// MPI's blocking collectives, as calls of the library. Each has MPI's arguments, and either makes
// the call, or touches no buffer and says why it is for MPI.
#pragma once

#include "comm.hpp"
#include "data.hpp"

namespace collectives::mpi_layer {

/// A count or a displacement for each rank, in either width.
class Numbers {
 public:
  Numbers(const int* numbers) : narrow_(numbers) {}
  Numbers(const Count* numbers) : wide_(numbers) {}

  /// A missing array has negative counts, which are invalid.
  Count operator[](int rank) const {
    return narrow_ != nullptr ? narrow_[rank] : wide_ != nullptr ? wide_[rank] : -1;
  }

 private:
  const int* narrow_ = nullptr;
  const Count* wide_ = nullptr;
};

Verdict barrier(Comm& comm);

Verdict all_reduce(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type,
                   MPI_Op op);
Verdict reduce(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op,
               int root);
Verdict reduce_scatter_block(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type,
                             MPI_Op op);
Verdict reduce_scatter(Comm& comm, const void* in, void* out, Numbers counts, MPI_Datatype type,
                       MPI_Op op);

Verdict broadcast(Comm& comm, void* buffer, Count count, MPI_Datatype type, int root);
Verdict gather(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
               Count out_count, MPI_Datatype out_type, int root);
Verdict scatter(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                Count out_count, MPI_Datatype out_type, int root);
Verdict all_gather(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                   Count out_count, MPI_Datatype out_type);
Verdict all_to_all(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                   Count out_count, MPI_Datatype out_type);

Verdict gather_v(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                 Numbers out_counts, Numbers out_starts, MPI_Datatype out_type, int root);
Verdict scatter_v(Comm& comm, const void* in, Numbers in_counts, Numbers in_starts,
                  MPI_Datatype in_type, void* out, Count out_count, MPI_Datatype out_type,
                  int root);
Verdict all_gather_v(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                     Numbers out_counts, Numbers out_starts, MPI_Datatype out_type);
Verdict all_to_all_v(Comm& comm, const void* in, Numbers in_counts, Numbers in_starts,
                     MPI_Datatype in_type, void* out, Numbers out_counts, Numbers out_starts,
                     MPI_Datatype out_type);

}  // namespace collectives::mpi_layer
