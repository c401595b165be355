#pragma once

#include <collectives/types.hpp>

namespace collectives::device {

/// What one load or store moves.
inline constexpr std::size_t kPackBytes = 16;

/// Those of one thread in a copy: as many as its registers hold, to cover the latency.
inline constexpr unsigned kLoadsInFlight = 12;

/// Of one reduction.
inline constexpr int kMostSources = 256;

/// A reduction, with the rules and the bits of the CPU's: see ReduceKernel and Finish.
struct Arithmetic {
  DataType in = DataType::u8;
  DataType out = DataType::u8;
  ReduceOp op = ReduceOp::sum;
  float divisor = 1;
  double scale = 1;
  float first_factor = 1;
  float later_factor = 1;
};

}  // namespace collectives::device
