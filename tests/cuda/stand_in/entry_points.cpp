// cuda/module/entry_points.cu for the host.
#include "module/entry_points.hpp"

#include "kernels/collective.hpp"
#include "kernels/rows.hpp"
#include "kernels/transfer.hpp"
#include "runtime/grids.hpp"

namespace collectives::cuda_module {
namespace {

template <class Arguments, class Shared>
constexpr stand_in::Kernel kKernel{sizeof(Arguments),
                                   [](const void* arguments) {
                                     kernels::run(*static_cast<const Arguments*>(arguments),
                                                  *static_cast<Shared*>(kernels::in_grid.shared));
                                   },
                                   sizeof(Shared)};

constexpr stand_in::Kernel kRows{sizeof(device::RowsLaunch), [](const void* arguments) {
                                   kernels::run(*static_cast<const device::RowsLaunch*>(arguments));
                                 }};

}  // namespace

// With as much as on a GPU, where the landing is for more threads.
Kernel collective_kernel() {
  return {&kKernel<device::CollectiveLaunch, kernels::CollectiveShared>, 96 << 10};
}
Kernel transfer_kernel() { return {&kKernel<device::TransferLaunch, kernels::TransferShared>}; }
Kernel rows_kernel() { return {&kRows}; }

}  // namespace collectives::cuda_module
