// The loading and launching of kernels.
#include <cstring>
#include <span>

#include "grids.hpp"
#include "memory.hpp"
#include "platform.hpp"
#include "streams.hpp"
#include "virtual_memory.hpp"

using namespace collectives::stand_in;

namespace collectives::stand_in {
namespace {

constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kMostArgumentBytes = 32764;
constexpr std::size_t kDefaultSharedBytes = 48 << 10;
constexpr int kMostSharedBytes = 99 << 10;

/// Loading is lazy, and waits for the device.
const Kernel& load_kernel(const void* function) {
  Context& context = runtime_context();
  require(function != nullptr, cudaErrorInvalidDeviceFunction);
  std::unique_lock lock(context.mutex);
  if (!context.loaded_kernels.contains(function)) {
    lock.unlock();
    context.wait();
    lock.lock();
    context.loaded_kernels.emplace(function, kDefaultSharedBytes);
  }
  return *static_cast<const Kernel*>(function);
}

std::size_t most_shared_bytes_of(const void* function, Context& context) {
  const std::lock_guard lock(context.mutex);
  return context.loaded_kernels.at(function);
}

/// A kernel's accesses cannot be checked, but the addresses that it is given can.
void check_addresses(std::span<const std::byte> arguments, const Context& context) {
  for (std::uintptr_t word = 0; arguments.size() >= sizeof(word);
       arguments = arguments.subspan(sizeof(word))) {
    std::memcpy(&word, arguments.data(), sizeof(word));
    if (device_of(word) && access_to(word, 1, context) == Access::denied) {
      abort_for("a kernel may use reserved addresses only after cuMemMap and cuMemSetAccess");
    }
  }
}

void launch_kernel(const cudaLaunchConfig_t& config, const void* function, void** parameters) {
  CUstream_st& stream = own_stream_of(config.stream);
  const Settings settings = stream.context.settings();
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  require(grid.x != 0 && block.x != 0 && block.x <= kMostThreads, cudaErrorInvalidConfiguration);
  if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1) {
    abort_for("several dimensions are not modelled");
  }
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id != cudaLaunchAttributeMemSyncDomain) {
      abort_for("this attribute of a launch is not modelled");
    }
    require(settings.major >= 9, cudaErrorNotSupported);
    require(attribute.val.memSyncDomain == cudaLaunchMemSyncDomainDefault ||
            attribute.val.memSyncDomain == cudaLaunchMemSyncDomainRemote);
  }
  const Kernel& kernel = load_kernel(function);
  if (settings.threads > kernels::kMostThreads) abort_for("STAND_IN_THREADS is too large");
  require(config.dynamicSmemBytes <= most_shared_bytes_of(function, stream.context));
  require(parameters != nullptr && kernel.argument_bytes <= kMostArgumentBytes);
  const auto* start = static_cast<const std::byte*>(parameters[0]);
  const auto frozen =
      std::make_shared<const std::vector<std::byte>>(start, start + kernel.argument_bytes);
  check_addresses(*frozen, stream.context);
  enqueue(stream, Engine::compute, [&kernel, frozen, blocks = grid.x, threads = settings.threads] {
    run_grid(kernel, frozen->data(), blocks, threads, kResidentBlocks);
  });
  tallies.launches.add(1);
}

}  // namespace
}  // namespace collectives::stand_in

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return runtime_call([&] {
    load_kernel(function);
    *attributes = {};
    attributes->maxThreadsPerBlock = kMostThreads;
  });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return runtime_call([&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
      abort_for("this attribute of a kernel is not modelled");
    require(value >= 0 && value <= kMostSharedBytes);
    load_kernel(function);
    Context& context = runtime_context();
    const std::lock_guard lock(context.mutex);
    context.loaded_kernels[function] = value;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, std::size_t /*shared*/) {
  return runtime_call([&] {
    load_kernel(function);
    require(threads > 0);
    *blocks = threads <= int{kMostThreads} ? 1 : 0;
  });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** parameters,
                             std::size_t shared_bytes, cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream, nullptr, 0};
  return cudaLaunchKernelExC(&config, function, parameters);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** parameters) {
  return runtime_call([&] { launch_kernel(*config, function, parameters); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
