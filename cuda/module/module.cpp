#include <stdexcept>
#include <string_view>

#include "calls.hpp"
#include "gpu.hpp"

namespace collectives::cuda_module {
namespace {

// cuda/device/driver.cpp has these as numbers, since it is built without CUDA's headers.
static_assert(CU_POINTER_ATTRIBUTE_MEMORY_TYPE == 2 && CU_POINTER_ATTRIBUTE_IS_MANAGED == 8 &&
              CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL == 9 && CU_MEMORYTYPE_DEVICE == 2);

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

class CudaDriver final : public device::Driver {
 public:
  std::string version() override {
    const InRuntime scope;
    int newest = 0;
    CHECKED(cudaDriverGetVersion, &newest);
    return "CUDA " + version_text(CUDART_VERSION) + ", driver for " + version_text(newest);
  }

  int device_count() override {
    const InRuntime scope;
    int newest = 0;
    CHECKED(cudaDriverGetVersion, &newest);
    if (newest == 0) throw std::runtime_error("no CUDA driver is installed.");
    int count = 0;
    CHECKED(cudaGetDeviceCount, &count);
    return count;
  }

  int current_device() override {
    const InRuntime scope;
    int ordinal = 0;
    CHECKED(cudaGetDevice, &ordinal);
    return ordinal;
  }

  std::shared_ptr<device::Device> open(int ordinal) override {
    const InRuntime scope;
    return open_gpu(ordinal);
  }
};

}  // namespace
}  // namespace collectives::cuda_module

collectives::device::Driver* collectives_device_driver(const char* version) {
  static constinit collectives::cuda_module::CudaDriver driver;
  return std::string_view(version) == COLLECTIVES_VERSION ? &driver : nullptr;
}
