#include "gpu.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "entry_points.hpp"
#include "shared_memory.hpp"

namespace collectives::cuda_module {
namespace {

using device::Event;
using device::Memory;

cudaStream_t as_cuda(Stream stream) { return static_cast<cudaStream_t>(stream); }
cudaEvent_t as_cuda(const Event& event) { return static_cast<cudaEvent_t>(event.get()); }

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  CHECKED(cudaGetDeviceProperties, &properties, ordinal);
  return properties;
}

device::Uuid uuid_in(const cudaDeviceProp& properties) {
  device::Uuid uuid;
  std::memcpy(uuid.data(), properties.uuid.bytes, uuid.size());
  return uuid;
}

/// Loads it too, and allows it its shared memory. Returns how many of its thread blocks one
/// processor holds.
int occupancy_of(Kernel kernel) {
  cudaFuncAttributes attributes{};
  CHECKED(cudaFuncGetAttributes, &attributes, kernel.function);
  CHECKED(cudaFuncSetAttribute, kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
          kernel.dynamic_shared_bytes);
  int blocks = 0;
  CHECKED(cudaOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, kernel.function, kThreads,
          kernel.dynamic_shared_bytes);
  return blocks;
}

int numa_node_of(CUdevice gpu) {
  int node = -1;
  // Drivers before CUDA 12.2 do not know it.
  driver_api().cuDeviceGetAttribute(&node, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, gpu);
  return node;
}

/// CUDA calls this on a thread of its own, which may not call CUDA as the owner's destructor might.
void drop_owner(void* owner) {
  try {
    std::thread([owner] { delete static_cast<std::shared_ptr<void>*>(owner); }).detach();
  } catch (...) {  // NOLINT(bugprone-empty-catch): with no thread to be had, it is never freed.
  }
}

class Gpu final : public device::Device {
 public:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {
    CUdevice gpu = 0;
    CHECKED_DRIVER(cuDeviceGet, &gpu, ordinal);
    // Never released: that could destroy the context under memory that still waits to be freed.
    CHECKED_DRIVER(cuDevicePrimaryCtxRetain, &context_, gpu);
    const BesideCaptures scope(context_);
    const cudaDeviceProp properties = properties_of(ordinal);
    const int occupancy =
        std::min(occupancy_of(collective_kernel()), occupancy_of(transfer_kernel()));
    most_row_blocks_ = occupancy_of(rows_kernel()) * properties.multiProcessorCount;
    has_sync_domains_ = properties.major >= 9;
    description_ = {.name = properties.name,
                    .uuid = uuid_in(properties),
                    .can_share = can_share_memory(gpu),
                    .resident_blocks = occupancy * properties.multiProcessorCount,
                    .memory_bytes = properties.totalGlobalMem,
                    .numa_node = numa_node_of(gpu)};
    find_peers();
  }

  [[nodiscard]] const device::Description& description() const override { return description_; }

  void while_current(const std::function<void()>& calls) override {
    const InContext scope(context_);
    calls();
  }

  Memory allocate(std::size_t bytes) override {
    const BesideCaptures scope(context_);
    void* memory = nullptr;
    CHECKED(cudaMalloc, &memory, bytes);
    return own(static_cast<std::byte*>(memory), cudaFree);
  }

  Memory allocate_pinned(std::size_t bytes) override {
    const BesideCaptures scope(context_);
    void* memory = nullptr;
    CHECKED(cudaHostAlloc, &memory, bytes, cudaHostAllocMapped);
    return own(static_cast<std::byte*>(memory), cudaFreeHost);
  }

  device::Export allocate_shared(std::size_t bytes) override {
    const BesideCaptures scope(context_);
    return export_memory(context_, ordinal_, bytes);
  }

  Memory import(int fd, std::size_t bytes) override {
    const BesideCaptures scope(context_);
    return import_memory(context_, ordinal_, fd, bytes);
  }

  device::OwnStream make_stream() override {
    const BesideCaptures scope(context_);
    int least = 0;
    int greatest = 0;
    CHECKED(cudaDeviceGetStreamPriorityRange, &least, &greatest);
    cudaStream_t stream = nullptr;
    CHECKED(cudaStreamCreateWithPriority, &stream, cudaStreamNonBlocking, greatest);
    return own(stream, cudaStreamDestroy);
  }

  Event make_event(bool timed) override {
    const BesideCaptures scope(context_);
    cudaEvent_t event = nullptr;
    CHECKED(cudaEventCreateWithFlags, &event, timed ? cudaEventDefault : cudaEventDisableTiming);
    return own(event, cudaEventDestroy);
  }

  void copy(Stream stream, void* to, const void* from, std::size_t bytes) override {
    const InContext scope(context_);
    CHECKED(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, as_cuda(stream));
  }

  void clear(Stream stream, void* memory, std::size_t bytes) override {
    const InContext scope(context_);
    CHECKED(cudaMemsetAsync, memory, 0, bytes, as_cuda(stream));
  }

  void launch(Stream stream, const device::CollectiveLaunch& collective) override {
    start(stream, collective_kernel(), collective.thread_blocks, &collective, Reach::peers);
  }

  void launch(Stream stream, const device::TransferLaunch& transfer) override {
    start(stream, transfer_kernel(), transfer.thread_blocks, &transfer, Reach::peers);
  }

  void launch(Stream stream, const device::RowsLaunch& rows) override {
    const std::size_t blocks = (rows.count * rows.packs_in_row() + kThreads - 1) / kThreads;
    start(stream, rows_kernel(), static_cast<unsigned>(std::min(blocks, most_row_blocks_)), &rows,
          Reach::own_device);
  }

  void record(Stream stream, const Event& event) override {
    const InContext scope(context_);
    CHECKED(cudaEventRecord, as_cuda(event), as_cuda(stream));
  }

  void await(Stream stream, const Event& event) override {
    const InContext scope(context_);
    CHECKED(cudaStreamWaitEvent, as_cuda(stream), as_cuda(event), cudaEventWaitDefault);
  }

  void await(Stream stream, device::Gate& gate) override {
    const InContext scope(context_);
    CHECKED_DRIVER(cuStreamWaitValue32, as_cuda(stream), reinterpret_cast<CUdeviceptr>(gate.word()),
                   1, CU_STREAM_WAIT_VALUE_GEQ);
  }

  bool has_passed(const Event& event) override {
    const BesideCaptures scope(context_);
    const cudaError_t status = cudaEventQuery(as_cuda(event));
    if (status != cudaErrorNotReady) check(status, "cudaEventQuery");
    return status == cudaSuccess;
  }

  void synchronize(Stream stream) override {
    const BesideCaptures scope(context_);
    CHECKED(cudaStreamSynchronize, as_cuda(stream));
  }

  void synchronize() override {
    const BesideCaptures scope(context_);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  std::uint64_t id_of(Stream stream) override {
    const InContext scope(context_);
    unsigned long long id = 0;
    CHECKED(cudaStreamGetId, as_cuda(stream), &id);
    return id;
  }

  std::optional<std::uint64_t> capture_of(Stream stream) override {
    const InContext scope(context_);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
    CHECKED(cudaStreamGetCaptureInfo, as_cuda(stream), &status, &id);
    return status == cudaStreamCaptureStatusNone ? std::nullopt : std::optional<std::uint64_t>(id);
  }

  void keep_with_capture(Stream stream, std::shared_ptr<void> owner) override {
    const BesideCaptures scope(context_);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    CHECKED(cudaStreamGetCaptureInfo, as_cuda(stream), &status, nullptr, &graph);
    auto kept = std::make_unique<std::shared_ptr<void>>(std::move(owner));
    cudaUserObject_t object = nullptr;
    CHECKED(cudaUserObjectCreate, &object, kept.get(), drop_owner, 1,
            cudaUserObjectNoDestructorSync);
    std::ignore = kept.release();
    const cudaError_t retained =
        cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
    if (retained != cudaSuccess) cudaUserObjectRelease(object, 1);
    check(retained, "cudaGraphRetainUserObject");
  }

  double seconds_between(const Event& first, const Event& last) override {
    const BesideCaptures scope(context_);
    float milliseconds = 0;
    CHECKED(cudaEventElapsedTime, &milliseconds, as_cuda(first), as_cuda(last));
    return milliseconds / 1e3;
  }

  void begin_capture(Stream stream) override {
    const InContext scope(context_);
    CHECKED(cudaStreamBeginCapture, as_cuda(stream), cudaStreamCaptureModeThreadLocal);
  }

  device::Graph end_capture(Stream stream) override {
    const BesideCaptures scope(context_);
    cudaGraph_t captured = nullptr;
    CHECKED(cudaStreamEndCapture, as_cuda(stream), &captured);
    const auto owner = own(captured, cudaGraphDestroy);
    cudaGraphExec_t graph = nullptr;
    CHECKED(cudaGraphInstantiate, &graph, captured, 0);
    return own(graph, cudaGraphExecDestroy);
  }

  void replay(Stream stream, const device::Graph& graph) override {
    const BesideCaptures scope(context_);
    CHECKED(cudaGraphLaunch, static_cast<cudaGraphExec_t>(graph.get()), as_cuda(stream));
  }

 private:
  /// Whose memory a kernel uses.
  enum class Reach { own_device, peers };

  template <typename Object, typename Free>
  std::shared_ptr<Object> own(Object* object, Free free) const {
    return {object,
            [context = context_, free](Object* owned) { free_in(context, [=] { free(owned); }); }};
  }

  void find_peers() {
    int count = 0;
    CHECKED(cudaGetDeviceCount, &count);
    for (int peer = 0; peer < count; ++peer) {
      if (peer == ordinal_) continue;
      description_.visible.push_back(uuid_in(properties_of(peer)));
      int reachable = 0;
      CHECKED(cudaDeviceCanAccessPeer, &reachable, ordinal_, peer);
      if (reachable != 0) description_.reachable.push_back(description_.visible.back());
    }
  }

  void start(Stream stream, Kernel kernel, unsigned blocks, const void* arguments, Reach reach) {
    const InContext scope(context_);
    // In a domain of their own, our fences do not wait for the writes of the caller's kernels.
    cudaLaunchAttribute domain{.id = cudaLaunchAttributeMemSyncDomain};
    domain.val.memSyncDomain = cudaLaunchMemSyncDomainRemote;
    const cudaLaunchConfig_t config{
        .gridDim = dim3(blocks),
        .blockDim = dim3(kThreads),
        .dynamicSmemBytes = static_cast<std::size_t>(kernel.dynamic_shared_bytes),
        .stream = as_cuda(stream),
        .attrs = &domain,
        .numAttrs = has_sync_domains_ && reach == Reach::peers ? 1U : 0U};
    void* only = const_cast<void*>(arguments);
    CHECKED(cudaLaunchKernelExC, &config, kernel.function, &only);
  }

  int ordinal_;
  CUcontext context_ = nullptr;
  device::Description description_;
  std::size_t most_row_blocks_ = 0;
  bool has_sync_domains_ = false;
};

}  // namespace

std::shared_ptr<device::Device> open_gpu(int ordinal) { return std::make_shared<Gpu>(ordinal); }

}  // namespace collectives::cuda_module
