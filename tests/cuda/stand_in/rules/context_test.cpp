#include "fixture.hpp"

namespace collectives::stand_in {
namespace {

using ContextRules = Rules;

TEST_F(ContextRules, EachThreadHasAStack) {
  CUcontext other = nullptr;
  CUcontext found = nullptr;
  cuDevicePrimaryCtxRetain(&other, 15);
  EXPECT_OK(cuCtxPushCurrent(other));
  cuCtxGetCurrent(&found);
  EXPECT_EQ(found, other);
  std::jthread([&] {
    cuCtxGetCurrent(&found);
    EXPECT_EQ(found, nullptr);
    EXPECT_EQ(cuCtxPopCurrent(&found), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
  EXPECT_OK(cuCtxPopCurrent(&found));
  EXPECT_EQ(found, other);
  int ordinal = -1;
  cudaGetDevice(&ordinal);
  EXPECT_EQ(ordinal, 0);
  EXPECT_EQ(cuDevicePrimaryCtxRetain(&other, 16), CUDA_ERROR_INVALID_DEVICE);
}

TEST_F(ContextRules, ACallNeedsOne) {
  std::jthread([&] {
    EXPECT_EQ(cuStreamWriteValue32(first, address_of(word), 1, 0), CUDA_ERROR_INVALID_CONTEXT);
  }).join();
  EXPECT_DEATH(std::jthread(try_allocating).join(), "no current context");
}

TEST_F(ContextRules, AnotherDevicesStreamTakesNoLaunchOrRecordButItsEventCanBeAwaited) {
  cudaEventRecord(event, first);
  cudaSetDevice(1);
  EXPECT_EQ(add(first), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cuStreamWriteValue32(first, address_of(word), 1, 0), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cudaEventRecord(event, nullptr), cudaErrorInvalidResourceHandle);
  EXPECT_OK(cudaStreamWaitEvent(nullptr, event));
  EXPECT_OK(cudaStreamSynchronize(nullptr));
}

TEST_F(ContextRules, ADeviceDescribesItself) {
  cudaDeviceProp properties{};
  cudaGetDeviceProperties(&properties, 0);
  EXPECT_EQ(properties.major, 9);
  EXPECT_EQ(properties.totalGlobalMem, std::size_t{128} << 20);
  reopen_with("STAND_IN_MEMORY_BYTES", "1000");
  cudaGetDeviceProperties(&properties, 0);
  EXPECT_EQ(properties.totalGlobalMem, 1000U);
  int node = -1;
  EXPECT_OK(cuDeviceGetAttribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 0));
  EXPECT_EQ(node, 0);
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, 12000, cudaEnableLegacyStream);
  EXPECT_EQ(function, reinterpret_cast<void*>(&cuCtxGetCurrent));
}

}  // namespace
}  // namespace collectives::stand_in
