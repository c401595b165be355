// What a program on NCCL has: ranks, streams and device memory. All traffic stays on loopback.
#pragma once

#include <gmock/gmock.h>
#include <nccl.h>

#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "support/processes.hpp"

namespace collectives::testing {

using ::testing::Each;
using ::testing::HasSubstr;

inline void expect_result(ncclResult_t actual, ncclResult_t expected, const std::string& phrase,
                          const char* file, int line) {
  const std::string error = ncclGetLastError(nullptr);
  if (actual == expected && error.find(phrase) != std::string::npos) return;
  ADD_FAILURE_AT(file, line) << "Expected the result " << expected << " with \"" << phrase
                             << "\", but got " << actual << ". The last error is: " << error;
}

/// Expects that result, and the phrase in the last error.
#define EXPECT_FAILS(call, result, phrase) expect_result(call, result, phrase, __FILE__, __LINE__)
#define EXPECT_NCCL(call) EXPECT_FAILS(call, ncclSuccess, "")
#define EXPECT_CUDA(call) EXPECT_EQ(call, cudaSuccess)

inline ncclUniqueId new_id() {
  setenv("COLLECTIVES_INTERFACE", "lo", 1);
  ncclUniqueId id{};
  EXPECT_NCCL(ncclGetUniqueId(&id));
  return id;
}

inline ncclConfig_t not_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

inline ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclInternalError;
  EXPECT_NCCL(ncclCommGetAsyncError(comm, &state));
  return state;
}

/// Its first state other than `passing`.
inline ncclResult_t state_after(ncclComm_t comm, ncclResult_t passing) {
  wait_until([&] { return state_of(comm) != passing; });
  return state_of(comm);
}

/// The devices are dealt out in turn, since there may be fewer real ones than ranks.
inline int device_for(int slot) {
  int count = 1;
  EXPECT_CUDA(cudaGetDeviceCount(&count));
  return slot % count;
}

/// A stream of one device, and memory there that lasts as long.
class Gpu {
 public:
  explicit Gpu(int slot) : device_(device_for(slot)) {
    make_current();
    EXPECT_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  }
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu() {
    make_current();
    for (cudaGraphExec_t graph : graphs_) cudaGraphExecDestroy(graph);
    for (void* memory : allocations_) EXPECT_NCCL(ncclMemFree(memory));
    cudaStreamDestroy(stream);
  }

  void make_current() const { EXPECT_CUDA(cudaSetDevice(device_)); }
  void wait() const { EXPECT_CUDA(cudaStreamSynchronize(stream)); }

  template <typename T>
  T* upload(const std::vector<T>& values) {
    make_current();
    void* memory = nullptr;
    EXPECT_NCCL(ncclMemAlloc(&memory, values.size() * sizeof(T)));
    allocations_.push_back(memory);
    write(static_cast<T*>(memory), values);
    return static_cast<T*>(memory);
  }
  int* ints(int value, std::size_t count = 1) { return upload(std::vector(count, value)); }

  template <typename T>
  void write(T* memory, const std::vector<T>& values) const {
    EXPECT_CUDA(cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(T), cudaMemcpyDefault,
                                stream));
  }

  /// Waits for the stream.
  template <typename T>
  std::vector<T> read(const T* memory, std::size_t count = 1) const {
    std::vector<T> values(count);
    EXPECT_CUDA(
        cudaMemcpyAsync(values.data(), memory, count * sizeof(T), cudaMemcpyDefault, stream));
    wait();
    return values;
  }

  void begin_capture() const {
    EXPECT_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  }
  cudaGraphExec_t end_capture() {
    make_current();
    cudaGraph_t graph = nullptr;
    EXPECT_CUDA(cudaStreamEndCapture(stream, &graph));
    // The thread may still be capturing for another rank.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    EXPECT_CUDA(cudaGraphInstantiate(&graphs_.emplace_back(), graph, 0));
    cudaThreadExchangeStreamCaptureMode(&mode);
    cudaGraphDestroy(graph);
    return graphs_.back();
  }
  void replay(cudaGraphExec_t graph) const {
    make_current();
    EXPECT_CUDA(cudaGraphLaunch(graph, stream));
  }

  ncclResult_t queue_sum(int* data, ncclComm_t comm, std::size_t count = 1) const {
    return ncclAllReduce(data, data, count, ncclInt, ncclSum, comm, stream);
  }

  /// Of every rank's value.
  int sum(int value, ncclComm_t comm) {
    int* data = ints(value);
    EXPECT_NCCL(queue_sum(data, comm));
    return read(data).front();
  }

  cudaStream_t stream = nullptr;

 private:
  int device_;
  std::vector<void*> allocations_;
  std::vector<cudaGraphExec_t> graphs_;
};

/// It destroys `comm` unless the test has made that null.
struct Rank : Gpu {
  Rank(const ncclUniqueId& id, int own, int ranks) : Gpu(own), rank(own), size(ranks) {
    EXPECT_NCCL(ncclCommInitRank(&comm, size, id, rank));
  }
  ~Rank() { EXPECT_NCCL(ncclCommDestroy(comm)); }

  [[nodiscard]] ncclComm_t split(int color, int key) const {
    ncclComm_t child = nullptr;
    EXPECT_NCCL(ncclCommSplit(comm, color, key, &child, nullptr));
    return child;
  }

  int rank;
  int size;
  ncclComm_t comm = nullptr;
};

/// A process for each rank. Returns the processes by rank.
inline std::vector<pid_t> start_clients(Processes& processes, int size,
                                        const std::function<void(Rank&)>& body) {
  const ncclUniqueId id = new_id();
  const Counter ready;
  std::vector<pid_t> started(size);
  for (int own = 0; own < size; ++own) {
    started[own] = processes.start([&] {
      Rank rank(id, own, size);
      ready.meet(size);  // Or a rank that breaks the communicator would fail another's start-up.
      body(rank);
    });
  }
  return started;
}

inline void run_clients(int size, const std::function<void(Rank&)>& body) {
  Processes processes;
  start_clients(processes, size, body);
}

/// So that CUDA never starts in the process that forks.
inline void in_a_process(const std::function<void()>& body) { Processes().start(body); }

/// A suite whose parameter is COLLECTIVES_FUSED.
class OnEachPath : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { setenv("COLLECTIVES_FUSED", GetParam(), 1); }
  void TearDown() override { unsetenv("COLLECTIVES_FUSED"); }
};

#define ON_EACH_PATH(Suite)                                                    \
  INSTANTIATE_TEST_SUITE_P(Fused, Suite, ::testing::Values("always", "never"), \
                           [](const auto& test) { return std::string(test.param); })

}  // namespace collectives::testing
