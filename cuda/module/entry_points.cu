#include "entry_points.hpp"
#include "kernels/collective.hpp"
#include "kernels/rows.hpp"
#include "kernels/transfer.hpp"

namespace collectives::cuda_module {
namespace {

// All that a thread block can have on compute capability 8.6, 8.9 and 12.
static_assert(sizeof(kernels::CollectiveShared) <= 99 << 10);

// The arguments are grid constants, so that a reference to them makes no copy for each thread.

__global__ void __launch_bounds__(kThreads, 1)
    collective(const __grid_constant__ device::CollectiveLaunch arguments) {
  extern __shared__ kernels::CollectiveShared shared[];
  kernels::run(arguments, *shared);
}

__global__ void __launch_bounds__(kThreads, 1)
    transfer(const __grid_constant__ device::TransferLaunch arguments) {
  __shared__ kernels::TransferShared shared;
  kernels::run(arguments, shared);
}

// A thread has one load in flight, so a processor needs more than one block.
__global__ void __launch_bounds__(kThreads, 2)
    rows(const __grid_constant__ device::RowsLaunch arguments) {
  kernels::run(arguments);
}

}  // namespace

Kernel collective_kernel() {
  return {reinterpret_cast<const void*>(&collective), sizeof(kernels::CollectiveShared)};
}
Kernel transfer_kernel() { return {reinterpret_cast<const void*>(&transfer)}; }
Kernel rows_kernel() { return {reinterpret_cast<const void*>(&rows)}; }

}  // namespace collectives::cuda_module
