// For tests that plant a fault for each rule that the double of CUDA enforces.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <future>
#include <latch>

#include "../runtime/grids.hpp"
#include "../runtime/memory.hpp"
#include "../runtime/streams.hpp"
#include "../runtime/virtual_memory.hpp"
#include "support/processes.hpp"

namespace collectives::stand_in {

using testing::wait_until;

#define EXPECT_OK(call) EXPECT_EQ(static_cast<int>(call), 0)

inline constexpr auto kGlobal = cudaStreamCaptureModeGlobal;
inline constexpr auto kThreadLocal = cudaStreamCaptureModeThreadLocal;
inline constexpr auto kRelaxedMode = cudaStreamCaptureModeRelaxed;
inline constexpr auto kProhibited = cudaErrorStreamCaptureUnsupported;
inline constexpr auto kInvalidated = cudaErrorStreamCaptureInvalidated;
inline constexpr auto kByFd = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

struct Addition {
  std::atomic<int>* sum;
  int amount;
};

inline void run_addition(const void* arguments) {
  const auto* addition = static_cast<const Addition*>(arguments);
  *addition->sum += addition->amount;
}

inline constexpr Kernel kAdd{sizeof(Addition), run_addition};
inline constexpr Kernel kCall{sizeof(Work*),
                              [](const void* work) { (**static_cast<Work* const*>(work))(); }};

template <class Arguments>
cudaError_t launch(const Kernel& kernel, Arguments arguments, cudaStream_t stream,
                   unsigned blocks = 1) {
  auto* only = static_cast<void*>(&arguments);
  return cudaLaunchKernel(&kernel, dim3(blocks), dim3(32), &only, 0, stream);
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

inline void on_another_thread(const Work& work) {
  std::jthread([&] {
    cudaSetDevice(0);
    work();
  }).join();
}

inline cudaError_t try_allocating() {
  void* nothing = nullptr;
  return cudaMalloc(&nothing, 0);
}

/// The test's thread is on device 0, where both kernels are loaded.
class Rules : public ::testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_OK(cudaSetDevice(0));
    cudaFuncAttributes attributes{};
    for (const Kernel* kernel : {&kAdd, &kCall}) cudaFuncGetAttributes(&attributes, kernel);
    for (cudaStream_t* made : {&first, &second}) {
      cudaStreamCreateWithFlags(made, cudaStreamNonBlocking);
    }
    cudaStreamCreateWithFlags(&blocking, cudaStreamDefault);
    cudaEventCreateWithFlags(&event, cudaEventDefault);
    cudaHostAlloc(reinterpret_cast<void**>(&word), 2 * sizeof(*word), cudaHostAllocMapped);
    cudaMalloc(&memory, 64);
    *word = 0;
  }

  void TearDown() override {
    if (!variable_.empty()) unsetenv(variable_.c_str());
    cudaSetDevice(0);
    cudaFree(memory);
    cudaFreeHost(word);
    cudaEventDestroy(event);
    for (cudaStream_t made : {first, second, blocking}) cudaStreamDestroy(made);
    if (graph != nullptr) cudaGraphDestroy(graph);
    if (exec != nullptr) cudaGraphExecDestroy(exec);
  }

  void reopen_with(const char* variable, const char* value) {
    variable_ = variable;
    setenv(variable, value, 1);
    cudaSetDevice(0);
  }

  cudaError_t add(cudaStream_t stream, int amount = 1) {
    return launch(kAdd, Addition{&sum, amount}, stream);
  }

  /// Until the next open().
  void hold(cudaStream_t stream) const {
    EXPECT_OK(cuStreamWaitValue32(stream, address_of(word), std::atomic_ref(*word) + 1,
                                  CU_STREAM_WAIT_VALUE_GEQ));
  }
  void open() const { ++std::atomic_ref(*word); }

  /// Expects the call, made on another thread, to return only after the open() that this makes.
  void expect_to_wait(const std::function<int()>& call) const {
    std::promise<pid_t> thread;
    std::atomic<bool> has_returned{false};
    std::latch looked(1);
    const std::jthread caller([&] {
      cudaSetDevice(0);
      thread.set_value(gettid());
      EXPECT_OK(call());
      has_returned = true;
      looked.wait();
    });
    testing::wait_until_asleep(thread.get_future().get());
    EXPECT_FALSE(has_returned);
    open();
    looked.count_down();
  }

  void begin(cudaStreamCaptureMode mode = kRelaxedMode) const {
    EXPECT_OK(cudaStreamBeginCapture(first, mode));
  }

  cudaError_t end() {
    if (graph != nullptr) cudaGraphDestroy(graph);
    return cudaStreamEndCapture(first, &graph);
  }

  void end_and_instantiate() {
    EXPECT_OK(end());
    EXPECT_OK(cudaGraphInstantiate(&exec, graph, 0));
  }

  void order(cudaStream_t earlier, cudaStream_t later) const {
    EXPECT_OK(cudaEventRecord(event, earlier));
    EXPECT_OK(cudaStreamWaitEvent(later, event));
  }

  cudaStream_t first = nullptr;
  cudaStream_t second = nullptr;
  cudaStream_t blocking = nullptr;
  cudaEvent_t event = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  std::uint32_t* word = nullptr;
  void* memory = nullptr;
  std::atomic<int> sum{0};

 private:
  std::string variable_;
};

}  // namespace collectives::stand_in
