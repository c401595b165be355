#include "policy.hpp"

#include <climits>

namespace collectives::mpi_layer {
namespace {

/// From benchmarks/experiments/mpi_layer. A large block that only one rank gets costs MPI one copy
/// by the kernel, and us two. Padding pays only while a call's time is mostly latency.
bool is_faster(const Shape& shape, int ranks) {
  constexpr std::size_t kLargeBlock = 512 << 10;
  constexpr std::size_t kMostPadded = 4 << 10;
  if (shape.is_padded) return shape.bytes <= kMostPadded;
  const bool has_blocks_for_one =
      shape.collective == Collective::all_to_all || shape.collective == Collective::scatter;
  return !has_blocks_for_one || shape.bytes < kLargeBlock * ranks;
}

}  // namespace

std::string_view reason_for(Verdict verdict) {
  switch (verdict) {
    case Verdict::taken:
      break;
    case Verdict::gpu_aware:
      return "this MPI takes GPU memory";
    case Verdict::one_rank:
      return "the communicator has one rank";
    case Verdict::intercommunicator:
      return "it is an intercommunicator";
    case Verdict::several_worlds:
      return "the communicator has ranks of another MPI_COMM_WORLD";
    case Verdict::rdma:
      return "the communicator spans hosts that have RDMA";
    case Verdict::not_busy:
      return "the communicator was not yet busy";
    case Verdict::too_many:
      return "too many communicators were busy";
    case Verdict::invalid:
      return "an argument is invalid";
    case Verdict::empty:
      return "there is no data";
    case Verdict::other_reduction:
      return "the library lacks this operation or type";
    case Verdict::too_large:
      return "it moves 2 GiB or more";
    case Verdict::size_unknown:
      return "not every rank knows the size";
    case Verdict::not_faster:
      return "MPI is as fast at this size";
  }
  return {};
}

Verdict judge(const Shape& shape, int ranks, bool takes_all) {
  const Collective collective = shape.collective;
  if (collective == Collective::barrier) return Verdict::taken;
  if (collective == Collective::all_to_all_v) {
    return takes_all ? Verdict::taken : Verdict::size_unknown;
  }
  if (shape.bytes == 0) return Verdict::empty;
  // Another rank may have a derived type, and MPI_Pack counts in int.
  const bool reduces = collective == Collective::all_reduce || collective == Collective::reduce ||
                       collective == Collective::reduce_scatter;
  if (shape.bytes > INT_MAX && !reduces) return Verdict::too_large;
  return takes_all || is_faster(shape, ranks) ? Verdict::taken : Verdict::not_faster;
}

}  // namespace collectives::mpi_layer
