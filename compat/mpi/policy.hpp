// Which calls the layer takes. Each rule uses only what is the same on every rank of a call, since
// a rank that took a call alone would wait for ever.
#pragma once

#include <collectives/operations.hpp>

#include <cstdint>
#include <string_view>

namespace collectives::mpi_layer {

/// That a call is taken, or why it is passed on to MPI.
enum class Verdict : std::uint8_t {
  taken,
  gpu_aware,
  one_rank,
  intercommunicator,
  several_worlds,
  rdma,
  not_busy,
  too_many,
  invalid,
  empty,
  other_reduction,
  too_large,
  size_unknown,
  not_faster,
};
inline constexpr std::size_t kVerdicts = static_cast<std::size_t>(Verdict::not_faster) + 1;

/// For the log.
std::string_view reason_for(Verdict verdict);

/// A call, as the library would make it.
struct Shape {
  Collective collective;
  std::size_t bytes = 0;   ///< Of the root's larger buffer. Unknown for all_to_all_v.
  bool is_padded = false;  ///< Its blocks are unequal, so the library moves more than MPI would.
};

/// `takes_all` leaves out the rules that are about speed.
Verdict judge(const Shape& shape, int ranks, bool takes_all);

/// A communicator gets a group of ours once its calls weigh so much.
inline constexpr std::size_t kWeightOfBusy = 16 << 20;
constexpr std::size_t weight_of(const Shape& shape) { return shape.bytes + (16 << 10); }

/// Each has descriptors and shared memory of its own.
inline constexpr std::size_t kMostGroups = 64;

}  // namespace collectives::mpi_layer
