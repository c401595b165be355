// The kernels, as the CUDA runtime names them. Each takes one struct.
#pragma once

namespace collectives::cuda_module {

inline constexpr int kThreads = 512;

struct Kernel {
  const void* function;
  int dynamic_shared_bytes = 0;
};

Kernel collective_kernel();  ///< Takes a device::CollectiveLaunch.
Kernel transfer_kernel();    ///< Takes a device::TransferLaunch.
Kernel rows_kernel();        ///< Takes a device::RowsLaunch.

}  // namespace collectives::cuda_module
