#include "fixture.hpp"

namespace collectives::stand_in {
namespace {

using StreamRules = Rules;

TEST_F(StreamRules, TheLegacyStreamIsOrderedWithBlockingOnesAlone) {
  for (const auto& [held, behind] : {std::pair<cudaStream_t, cudaStream_t>{nullptr, blocking},
                                     {blocking, nullptr},
                                     {cudaStreamPerThread, nullptr}}) {
    hold(held);
    add(behind);
    add(first);
    EXPECT_OK(cudaStreamSynchronize(first));
    expect_to_wait([stream = behind] { return cudaStreamSynchronize(stream); });
  }
}

TEST_F(StreamRules, EachThreadHasItsOwnPerThreadStream) {
  hold(cudaStreamPerThread);
  on_another_thread([&] {
    add(cudaStreamPerThread);
    EXPECT_OK(cudaStreamSynchronize(cudaStreamPerThread));
  });
  EXPECT_EQ(cudaStreamQuery(cudaStreamPerThread), cudaErrorNotReady);
  open();
}

TEST_F(StreamRules, AWaitForAWordComparesCyclicallyAndNeedsMemoryThatTheDeviceReaches) {
  *word = 0xffff'ffff;
  hold(first);
  expect_to_wait([&] { return cudaStreamSynchronize(first); });
  cuStreamWaitValue32(first, address_of(word), 0xffff'fff0, CU_STREAM_WAIT_VALUE_GEQ);
  EXPECT_OK(cudaStreamSynchronize(first));
  const std::uint32_t pageable = 0;
  EXPECT_EQ(cuStreamWaitValue32(first, address_of(&pageable), 0, 0), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(StreamRules, FreeingAndLoadingWaitForTheWholeDevice) {
  // A new one each time, since a kernel stays loaded until the process ends.
  const Kernel& unloaded = lasting<std::deque<Kernel>>().emplace_back(kAdd);
  void* pinned = nullptr;
  cudaHostAlloc(&pinned, 8, 0);
  for (const auto& call : std::vector<std::function<int()>>{
           [&] { return cudaFree(std::exchange(memory, nullptr)); },
           [&] { return cudaFreeHost(pinned); }, cudaDeviceSynchronize,
           [&] { return launch(unloaded, Addition{&sum, 1}, second); }}) {
    hold(first);
    EXPECT_OK(add(second));
    expect_to_wait(call);
  }
}

TEST_F(StreamRules, AFullStreamBlocksTheLaunch) {
  hold(first);
  for (std::size_t item = 1; item < kStreamCapacity; ++item) add(first);
  expect_to_wait([&] { return add(first); });
}

TEST_F(StreamRules, WithOneQueueAWaitHoldsUpOtherStreamsButNotTheirCopies) {
  reopen_with("CUDA_DEVICE_MAX_CONNECTIONS", "1");
  hold(first);
  cudaMemsetAsync(memory, 0, 4, second);
  EXPECT_OK(cudaStreamSynchronize(second));
  add(second);
  expect_to_wait([&] { return cudaStreamSynchronize(second); });

  hold(first);
  cudaMemcpyAsync(word + 1, memory, 4, cudaMemcpyDefault, first);
  expect_to_wait([&] { return cudaStreamSynchronize(first); });
}

TEST_F(StreamRules, WithOneQueueSoDoesASpinningKernelOfAGraph) {
  reopen_with("CUDA_DEVICE_MAX_CONNECTIONS", "1");
  Work spin = [&] { wait_until([&] { return std::atomic_ref(*word) != 0; }); };
  begin();
  launch(kCall, &spin, first);
  end_and_instantiate();
  cudaGraphLaunch(exec, first);
  cudaEventRecord(event, second);
  expect_to_wait([&] { return cudaEventSynchronize(event); });
}

TEST_F(StreamRules, OnlyResidentBlocksRunAtOnce) {
  reopen_with("STAND_IN_THREADS", "2");
  Work spin = [&] {
    ++sum;
    wait_until([&] { return std::atomic_ref(*word) != 0; });
  };
  launch(kCall, &spin, first, 5);
  wait_until([&] { return sum >= 2 * kResidentBlocks; });
  expect_to_wait([&] {
    wait_until([&] { return sum > 2 * kResidentBlocks; });
    return cudaStreamSynchronize(first);
  });
  EXPECT_EQ(sum, 10);
}

TEST_F(StreamRules, AKernelMustBeAllowedMuchSharedMemory) {
  const cudaLaunchConfig_t config{dim3(1), dim3(1), 64 << 10, first, nullptr, 0};
  Addition addition{&sum, 1};
  void* only = &addition;
  EXPECT_EQ(cudaLaunchKernelExC(&config, &kAdd, &only), cudaErrorInvalidValue);
  EXPECT_OK(cudaFuncSetAttribute(&kAdd, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10));
  EXPECT_OK(cudaLaunchKernelExC(&config, &kAdd, &only));
  EXPECT_OK(cudaFuncSetAttribute(&kAdd, cudaFuncAttributeMaxDynamicSharedMemorySize, 0));
  EXPECT_EQ(cudaLaunchKernelExC(&config, &kAdd, &only), cudaErrorInvalidValue);
}

TEST_F(StreamRules, ASyncDomainNeedsComputeCapabilityNine) {
  cudaLaunchAttribute domain{.id = cudaLaunchAttributeMemSyncDomain};
  domain.val.memSyncDomain = cudaLaunchMemSyncDomainRemote;
  const cudaLaunchConfig_t config{dim3(1), dim3(1), 0, first, &domain, 1};
  Addition addition{&sum, 1};
  void* only = &addition;
  EXPECT_OK(cudaLaunchKernelExC(&config, &kAdd, &only));
  reopen_with("STAND_IN_COMPUTE_MAJOR", "8");
  EXPECT_EQ(cudaLaunchKernelExC(&config, &kAdd, &only), cudaErrorNotSupported);
  EXPECT_EQ(launch(kAdd, addition, first, 0), cudaErrorInvalidConfiguration);
}

}  // namespace
}  // namespace collectives::stand_in
