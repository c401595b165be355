// NCCL as a peer. Each operation is what a program that uses NCCL would call for it.
#include <nccl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <stdexcept>

#include "harness/peer.hpp"

namespace collectives::bench {
namespace {

void check(ncclResult_t status, const char* call) {
  if (status == ncclSuccess) return;
  throw std::runtime_error(std::string(call) + ": " + ncclGetErrorString(status) + ". " +
                           ncclGetLastError(nullptr));
}

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status) + ".");
}

#define CHECKED(function, ...) check(function(__VA_ARGS__), #function)

/// NCCL has no 16-bit integers, but can move them as floats.
ncclDataType_t nccl_type(DataType type) {
  // In the order of DataType.
  constexpr std::array<ncclDataType_t, kDataTypeCount> kTypes{
      ncclFloat64,    ncclFloat32, ncclFloat16, ncclBfloat16, ncclFloat8e4m3,
      ncclFloat8e5m2, ncclInt64,   ncclInt32,   ncclFloat16,  ncclInt8,
      ncclUint64,     ncclUint32,  ncclFloat16, ncclUint8};
  return kTypes[static_cast<std::size_t>(type)];
}

/// Empty for those that NCCL lacks, and for avg: it scales before it adds, so its bits differ.
std::optional<ncclRedOp_t> nccl_op(ReduceOp op) {
  if (op == ReduceOp::sum) return ncclSum;
  if (op == ReduceOp::prod) return ncclProd;
  if (op == ReduceOp::min) return ncclMin;
  if (op == ReduceOp::max) return ncclMax;
  return {};
}

class NcclBackend final : public Backend {
 public:
  explicit NcclBackend(Communicator group) : group_(std::move(group)) {
    ncclUniqueId id{};
    if (group_.rank() == 0) CHECKED(ncclGetUniqueId, &id);
    group_.broadcast(id.internal);
    CHECKED(ncclCommInitRank, &comm_, group_.size(), id, group_.rank());
  }
  NcclBackend(const NcclBackend&) = delete;
  NcclBackend& operator=(const NcclBackend&) = delete;

  ~NcclBackend() override {
    if (std::uncaught_exceptions() > 0) {
      ncclCommAbort(comm_);
    } else {
      ncclCommDestroy(comm_);
    }
  }

  /// NCCL has none, and needs none: its own threads finish what a rank has sent.
  void barrier() override { group_.barrier(); }

  /// It polls, because after an error of the network the stream would never finish.
  void wait(const CallSpec& call) override {
    cudaError_t status = cudaSuccess;
    while ((status = cudaStreamQuery(stream_of(call))) == cudaErrorNotReady) {
      ncclResult_t trouble = ncclSuccess;
      CHECKED(ncclCommGetAsyncError, comm_, &trouble);
      check(trouble, "NCCL");
      sched_yield();
    }
    check(status, "cudaStreamQuery");
  }

  void run(const CallSpec& call, long iterations) override {
    repeat(call, group_.size(), iterations, [&](int root) { enqueue(call, root); });
  }

 private:
  static cudaStream_t stream_of(const CallSpec& call) {
    return static_cast<cudaStream_t>(*call.stream);
  }

  void enqueue(const CallSpec& call, int root) {
    const ncclDataType_t type = nccl_type(call.type);
    const ncclRedOp_t op = *nccl_op(call.op);
    cudaStream_t stream = stream_of(call);
    const int size = group_.size();
    std::byte* const in = call.in;
    std::byte* const out = call.out;
    switch (call.operation) {
      case Operation::all_reduce:
        return CHECKED(ncclAllReduce, in, out, call.in_count, type, op, comm_, stream);
      case Operation::reduce_scatter:
        return CHECKED(ncclReduceScatter, in, out, call.out_count, type, op, comm_, stream);
      case Operation::reduce:
        return CHECKED(ncclReduce, in, out, call.in_count, type, op, root, comm_, stream);
      case Operation::broadcast:
        return CHECKED(ncclBroadcast, out, out, call.out_count, type, root, comm_, stream);
      case Operation::gather:
        return CHECKED(ncclGather, in, out, call.in_count, type, root, comm_, stream);
      case Operation::scatter:
        return CHECKED(ncclScatter, in, out, call.out_count, type, root, comm_, stream);
      case Operation::all_gather:
        return CHECKED(ncclAllGather, in, out, call.in_count, type, comm_, stream);
      case Operation::all_to_all:
        return CHECKED(ncclAlltoAll, in, out, call.in_count / size, type, comm_, stream);
      case Operation::all_to_all_v: {
        check(ncclGroupStart(), "ncclGroupStart");
        std::size_t start = 0;
        for (int peer = 0; peer < size; ++peer) {
          CHECKED(ncclSend, in + start, call.counts[peer], type, peer, comm_, stream);
          CHECKED(ncclRecv, out + start, call.counts[peer], type, peer, comm_, stream);
          start += call.counts[peer] * size_of(call.type);
        }
        return check(ncclGroupEnd(), "ncclGroupEnd");
      }
      case Operation::sendrecv: {
        const int next = (group_.rank() + 1) % size;
        const int previous = (group_.rank() + size - 1) % size;
        check(ncclGroupStart(), "ncclGroupStart");
        CHECKED(ncclSend, in, call.in_count, type, next, comm_, stream);
        CHECKED(ncclRecv, out, call.out_count, type, previous, comm_, stream);
        return check(ncclGroupEnd(), "ncclGroupEnd");
      }
      case Operation::barrier:
        throw std::logic_error("NCCL has no barrier.");
    }
  }

  Communicator group_;
  ncclComm_t comm_ = nullptr;
};

/// NCCL refuses two ranks on one GPU unless it takes them to be on different hosts, and then joins
/// them by its network.
void pose_as_own_host(const Devices& devices, int rank) {
  const std::string& host = devices.by_rank[rank].host;
  setenv("NCCL_HOSTID", (host + "-rank-" + std::to_string(rank)).c_str(), 1);
  if (std::ranges::count(devices.by_rank, host, &Gpu::host) == std::ssize(devices.by_rank)) {
    setenv("NCCL_NET", "Socket", 0);
    setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  }
}

class NcclLibrary final : public PeerLibrary {
 public:
  NcclLibrary(Communicator& world, const Devices* devices) : world_(world) {
    if (devices == nullptr) throw std::runtime_error("--against nccl needs --device cuda.");
    if (!devices->are_gpus) {
      throw std::runtime_error(version() + " needs GPUs, and these devices are a stand-in.");
    }
    if (devices->are_shared()) pose_as_own_host(*devices, world.rank());
    CHECKED(cudaSetDevice, devices->by_rank[world.rank()].ordinal);
  }

  [[nodiscard]] std::string name() const override { return "nccl"; }

  [[nodiscard]] std::string version() const override {
    int code = 0;
    CHECKED(ncclGetVersion, &code);
    return "NCCL " + std::to_string(code / 10'000) + "." + std::to_string(code / 100 % 100) + "." +
           std::to_string(code % 100);
  }

  [[nodiscard]] std::vector<std::string> settings() const override {
    std::vector<std::string> variables;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (std::string_view(*entry).starts_with("NCCL_")) variables.emplace_back(*entry);
    }
    std::sort(variables.begin(), variables.end());
    return variables;
  }

  [[nodiscard]] std::string refusal(const CallSpec& call) const override {
    if (call.operation == Operation::barrier) return "NCCL has no barrier.";
    if (call.in_place &&
        (call.operation == Operation::all_to_all || call.operation == Operation::all_to_all_v)) {
      return "NCCL has no all-to-all in place.";
    }
    if (!reduces(call.operation)) return {};
    if (call.type == DataType::i16 || call.type == DataType::u16) {
      return "NCCL cannot reduce " + std::string(to_string(call.type)) + ". Choose another type.";
    }
    if (!nccl_op(call.op)) return "against NCCL, choose from sum, prod, min and max.";
    return {};
  }

  std::unique_ptr<Backend> first_ranks(int size) override {
    Communicator group = split_off_first(world_, size);
    return group ? std::make_unique<NcclBackend>(std::move(group)) : nullptr;
  }

  void finish() override {}

 private:
  Communicator& world_;
};

}  // namespace
}  // namespace collectives::bench

collectives::bench::PeerLibrary* collectives_bench_peer(
    collectives::Communicator& world, const collectives::bench::Devices* devices) {
  return new collectives::bench::NcclLibrary(world, devices);
}
